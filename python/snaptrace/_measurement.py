"""How long a block took, and what each heap held before it, after it and at its peak."""

from __future__ import annotations

import ctypes
import time
import weakref
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from . import _api

# Heaps are never added together, so the plain figures are those of the first of these that is in use.
_TELLING_HEAPS = ("torch.cuda", "jax", "tensorflow", "cupy", "device", "managed", "torch.cpu")
_BUILT_IN_HEAPS = (*_TELLING_HEAPS, "pinned", "torch.pinned", "imported", "graph")


class Usage(NamedTuple):
    """One heap's bytes, on all threads. A heap of the host has no device."""

    heap: str
    device: int | None
    before: int
    after: int
    peak: int


# Figures can be read only while their recording lasts, so stop() reads those that nobody has.
keeps_unread = False
unread: weakref.WeakSet[Measurement] = weakref.WeakSet()

_NOTHING = Usage("", None, 0, 0, 0)


def _rank(usage: Usage) -> tuple[int, int, int]:
    place = _TELLING_HEAPS.index(usage.heap) if usage.heap in _TELLING_HEAPS else len(_TELLING_HEAPS)
    return place, min(usage.before, usage.after) - usage.peak, -usage.peak


class Figures(ABC):
    """What a block that has ended can say. All bytes are zero if the process is not being recorded."""

    name: str

    @property
    @abstractmethod
    def duration(self) -> float:
        """In seconds, on the host's clock: it does not wait for the GPU."""

    @property
    @abstractmethod
    def heaps(self) -> list[Usage]:
        """Each heap that held anything; the most telling comes first."""

    @property
    @abstractmethod
    def path(self) -> Path | None:
        """The trace that a snapshot left. None for a plain region, or if saving failed."""

    def usage(self, heap: str | None = None, device: int | None = None) -> Usage:
        """By default the framework's pool, or else `device`, on the GPU where it moved the most."""
        if heap not in (None, *_BUILT_IN_HEAPS, *(u.heap for u in self.heaps)) and self.heaps:
            _api.log().warning("snaptrace: no heap named %r held anything in region %r", heap, self.name)
        matches = (u for u in self.heaps if heap in (None, u.heap) and device in (None, u.device))
        return next(matches, _NOTHING)

    @property
    def before(self) -> int:
        return self.usage().before

    @property
    def after(self) -> int:
        return self.usage().after

    @property
    def peak(self) -> int:
        return self.usage().peak


def read_all() -> None:
    for measurement in list(unread):
        if measurement._duration is not None:
            measurement.heaps  # noqa: B018
    unread.clear()


class Measurement(Figures):
    """One pass through a region. It starts when it is made."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._table = _api.table_or_warn()
        self._meter = self._table and self._table.meter_start()
        self._heaps: list[Usage] | None = None
        self._duration: float | None = None
        self._path: Path | None = None
        self._start = time.perf_counter()
        if self._table and keeps_unread:
            unread.add(self)

    def _stop(self) -> None:
        self._duration = time.perf_counter() - self._start
        if self._table:
            self._table.meter_stop(self._meter)

    def __del__(self) -> None:
        if self._table:
            self._table.meter_destroy(self._meter)

    def __reduce__(self) -> str:
        raise TypeError("a measurement cannot be copied or pickled; keep its .heaps and .duration")

    @property
    def duration(self) -> float:
        if self._duration is None:
            raise RuntimeError(f"region {self.name!r} has no figures until it has ended")
        return self._duration

    @property
    def heaps(self) -> list[Usage]:
        # Reading waits for the writer, so a region that nobody asks about never does.
        if self._heaps is None:
            self.duration  # noqa: B018  (raises if it has not ended)
            found: list[Usage] = []
            row = _api.Usage()
            while self._table and self._table.meter_read(self._meter, len(found), ctypes.byref(row)):
                device = None if row.device == _api.HOST else row.device
                found.append(
                    Usage(row.heap.decode(errors="replace"), device, row.before, row.after, row.peak)
                )
            self._heaps = sorted((usage for usage in found if usage.peak), key=_rank)
        return self._heaps

    @property
    def path(self) -> Path | None:
        return self._path

    def __repr__(self) -> str:
        if self._duration is None:
            return f"<region {self.name!r}: running>"
        text = f"<region {self.name!r}: {self._duration * 1000:.1f} ms"
        if self.heaps:
            heap, _, before, after, peak = self.heaps[0]
            text += f", {heap} {before / 2**20:.1f} -> {after / 2**20:.1f} MiB, peak {peak / 2**20:.1f} MiB"
        return text + ">"
