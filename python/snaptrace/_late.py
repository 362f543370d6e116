"""Begins and ends a recording in a process that was started without the recorder."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from . import _api, _library, _measurement
from ._controls import is_recording

_started_in = 0  # the process, since a forked child has no recording


def start(output: str | os.PathLike[str] | None = None) -> None:
    """Records from now on, into `output`, $SNAPTRACE_OUTPUT or the current folder.

    It does nothing if the process is being recorded already.
    """
    global _started_in
    folder = os.path.expanduser(output or "")
    error = _library.control().start(os.fsencode(folder))
    if error == errno.EBUSY:
        return
    if error:
        raise OSError(
            f"snaptrace cannot write a trace in {folder or os.environ.get('SNAPTRACE_OUTPUT', '.')}"
        )
    _started_in = os.getpid()
    _measurement.keeps_unread = True
    try:
        _library.control().call_helper(b"join")
    finally:
        _library.control().end_adoption(None)


def stop() -> Path | None:
    """Ends what start() began, and gives the trace. Any other recording goes on; with none, it gives None."""
    global _started_in
    try:
        return _api.flushed_trace() if is_recording() else None
    finally:
        if _started_in == os.getpid():
            _started_in = 0
            _end()


def _end() -> None:
    try:
        _library.control().call_helper(b"leave")
        _measurement.read_all()
    finally:
        _library.control().stop()
        _library.control().call_helper(b"connect")
