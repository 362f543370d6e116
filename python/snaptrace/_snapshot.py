"""Snapshots: a block's stretch of the trace, saved as a trace of its own."""

from __future__ import annotations

import contextlib
import itertools
import re
import subprocess
from pathlib import Path
from typing import Any

from . import _api, _commands, _late, _library
from ._controls import is_recording
from ._measurement import Measurement
from ._region import Region

_numbers = itertools.count(1)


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


def cut(label: str, path: Path) -> None:
    """Saves what lies between the marks LABEL:begin and LABEL:end."""
    _library.control().call_helper(b"offer_generated_code")
    done = _commands.run(
        "cut", _api.flushed_trace(), f"--from=mark:{label}:begin", f"--to=mark:{label}:end", "-o", path
    )
    # The status is lost to a program that ignores SIGCHLD, so the file itself says how it went.
    if not path.exists() or path.stat().st_size == 0:
        raise _commands.failure(done)


def _share(path: Path) -> None:
    # Sending lasts until someone receives, so it is left to run by itself. The code goes to stderr.
    subprocess.run(
        ["/bin/sh", "-c", '"$0" share "$1" >&2 &', _commands.path(), str(path)],
        env=_commands.untraced_environment(),
        stdin=subprocess.DEVNULL,
        check=True,
    )


class Snapshot(Region):
    """A region that leaves a trace of each pass through it."""

    def __init__(self, name: str, share: bool = False, start: bool = False) -> None:
        super().__init__(name)
        self.share = share
        self.start = start
        self._started = False
        self._folder = re.sub(r"^[.-]|[^\w.-]", "_", name[:60]) or "_"
        self._labels: dict[Measurement, str] = {}

    def __reduce__(self) -> tuple[type[Region], tuple[Any, ...]]:
        return Snapshot, (self.name, self.share, self.start)

    def _start(self) -> Measurement:
        if self.start and not is_recording():
            _late.start()
            self._started = True
        measurement = super()._start()
        if _api.table:
            label = self._labels[measurement] = f"{self._folder}.{next(_numbers)}"
            _api.table.mark(_api.encode(f"{label}:begin"))
        return measurement

    def _finish(self, measurement: Measurement) -> None:
        super()._finish(measurement)
        label = self._labels.pop(measurement, None)
        if not _api.table or label is None:
            return
        if self._started:
            _api.table.find_keepers()
        _api.table.mark(_api.encode(f"{label}:end"))
        try:
            measurement._path = path = self._save(label)
            _api.log().warning("snaptrace: saved snapshot %r as %s", self.name, path)
            if self.share:
                _share(path)
        except Exception as error:
            verb = "share" if measurement.path else "save"
            _api.log().error("snaptrace: could not %s snapshot %r: %s", verb, self.name, error)
        if self._started and not self._labels:
            self._started = False
            _late.stop()

    def _save(self, label: str) -> Path:
        trace = _api.flushed_trace()
        path = _reserve(trace.parent / "snapshots" / self._folder, trace)
        try:
            cut(label, path)
        except BaseException:
            path.unlink()
            raise
        return path


def snapshot(name: str, share: bool = False, start: bool = False) -> Snapshot:
    """Saves a symbolized trace of a block, with what was already live, however the block ends.

    It goes into snapshots/NAME/ beside the run's trace. With `share`, `snaptrace share` then sends it.
    With `start`, a process that is not being recorded is, for the length of the block.
    """
    return Snapshot(name, share, start)
