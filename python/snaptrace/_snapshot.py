"""Snapshots: a block's stretch of the trace, saved as a trace of its own."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from . import _api, _sources
from ._measurement import Measurement
from ._region import Region

_numbers = itertools.count(1)


def _command() -> Path:
    """The `snaptrace` that was installed with the loaded recorder."""
    assert _api.table
    address = ctypes.addressof(_api.table)
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, *_, path = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return Path(os.fsdecode(path)).parent.parent / "bin/snaptrace"
    raise OSError("the recorder is not in /proc/self/maps")


def _untraced_environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k not in ("LD_PRELOAD", "NVTX_INJECTION64_PATH")}


def _flushed_trace() -> Path:
    path = ctypes.create_string_buffer(4096)
    if not (_api.table and _api.table.flush(path, len(path))):
        raise OSError("the trace is not being written")
    return Path(os.fsdecode(path.value))


def _reserve(folder: Path, trace: Path) -> Path:
    """Makes an empty file under a name that nobody has. The trace's own has its host and pid."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / trace.name
    for number in itertools.count(2):
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
            break
        path = folder / f"{trace.stem}.{number}{trace.suffix}"
    return path


def _cut(trace: Path, label: str, path: Path) -> None:
    command = [_command(), "cut", trace, f"--from=mark:{label}:begin", f"--to=mark:{label}:end", "-o", path]
    done = subprocess.run(
        [str(word) for word in command],
        env=_untraced_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    # The status is lost to a program that ignores SIGCHLD, so the file itself says how it went.
    if path.stat().st_size == 0:
        said = done.stderr.decode(errors="replace").strip().removeprefix("snaptrace: ")
        raise OSError(said or f"snaptrace cut ended with status {done.returncode}")


def _share(path: Path) -> None:
    # Sending lasts until someone receives, so it is left to run by itself. The code goes to stderr.
    subprocess.run(
        ["/bin/sh", "-c", '"$0" share "$1" >&2 &', str(_command()), str(path)],
        env=_untraced_environment(),
        stdin=subprocess.DEVNULL,
        check=True,
    )


class Snapshot(Region):
    """A region that leaves a trace of each pass through it."""

    def __init__(self, name: str, share: bool = False) -> None:
        super().__init__(name)
        self.share = share
        self._folder = re.sub(r"^[.-]|[^\w.-]", "_", name[:60]) or "_"
        self._labels: dict[Measurement, str] = {}

    def __reduce__(self) -> tuple[type[Region], tuple[Any, ...]]:
        return Snapshot, (self.name, self.share)

    def _start(self) -> Measurement:
        measurement = super()._start()
        if _api.table:
            label = self._labels[measurement] = f"{self._folder}.{next(_numbers)}"
            _api.table.mark(_api.encode(f"{label}:begin"))
        return measurement

    def _finish(self, measurement: Measurement) -> None:
        super()._finish(measurement)
        if not _api.table:
            return
        label = self._labels.pop(measurement)
        _api.table.mark(_api.encode(f"{label}:end"))
        try:
            measurement._path = path = self._save(label)
            _api.log.warning("snaptrace: saved snapshot %r as %s", self.name, path)
            if self.share:
                _share(path)
        except Exception as error:
            verb = "share" if measurement.path else "save"
            _api.log.error("snaptrace: could not %s snapshot %r: %s", verb, self.name, error)

    def _save(self, label: str) -> Path:
        _sources.offer_cached()
        trace = _flushed_trace()
        path = _reserve(trace.parent / "snapshots" / self._folder, trace)
        try:
            _cut(trace, label, path)
        except BaseException:
            path.unlink()
            raise
        return path


def snapshot(name: str, share: bool = False) -> Snapshot:
    """Saves a symbolized trace of a block, with what was already live, however the block ends.

    It goes into snapshots/NAME/ beside the run's trace. With `share`, `snaptrace share` then sends it.
    """
    return Snapshot(name, share)
