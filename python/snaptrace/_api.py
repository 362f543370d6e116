"""The recorder's table of functions, as include/snaptrace.h declares it."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING

from . import _library

if TYPE_CHECKING:
    from logging import Logger

HOST = -1  # in place of a device


class Usage(ctypes.Structure):
    _fields_ = [
        ("heap", c_char_p),
        ("device", c_int),
        ("before", c_uint64),
        ("after", c_uint64),
        ("peak", c_uint64),
    ]


class _Table(ctypes.Structure):
    # PYFUNCTYPE keeps the GIL, which a cheap call would otherwise have to queue for again.
    # Only the calls that wait for the writer let it go.
    _fields_ = [
        ("size", c_size_t),
        ("region_begin", PYFUNCTYPE(None, c_char_p)),
        ("region_end", PYFUNCTYPE(None)),
        ("mark", PYFUNCTYPE(None, c_char_p)),
        ("pause", PYFUNCTYPE(None)),
        ("resume", PYFUNCTYPE(None)),
        ("pool_create", PYFUNCTYPE(c_void_p, c_char_p, c_int, c_char_p)),
        ("pool_allocated", PYFUNCTYPE(None, c_void_p, c_void_p, c_size_t)),
        ("pool_freed", PYFUNCTYPE(None, c_void_p, c_void_p)),
        ("pool_failed", PYFUNCTYPE(None, c_void_p, c_size_t)),
        ("pool_growing", PYFUNCTYPE(None, c_void_p)),
        ("meter_start", PYFUNCTYPE(c_void_p)),
        ("meter_stop", PYFUNCTYPE(None, c_void_p)),
        ("meter_read", CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(Usage))),
        ("meter_destroy", PYFUNCTYPE(None, c_void_p)),
        ("flush", CFUNCTYPE(c_int, c_char_p, c_size_t)),
        ("add_source", PYFUNCTYPE(None, c_char_p, c_char_p, c_size_t)),
        ("module_begin", PYFUNCTYPE(None, c_char_p)),
        ("module_end", PYFUNCTYPE(None)),
        ("annotate", PYFUNCTYPE(None, c_int, c_uint64, c_char_p)),
        ("offer_source", PYFUNCTYPE(None, c_char_p, c_char_p, c_size_t)),
        ("module_return", PYFUNCTYPE(None, c_char_p, c_uint64, c_char_p)),
        ("find_keepers", CFUNCTYPE(None)),
    ]


def _find() -> _Table | None:
    try:
        found = _Table.in_dll(ctypes.CDLL(None), "snaptrace_api_table")
    except (OSError, TypeError, ValueError):
        return None
    if hasattr(ctypes.CDLL(None), "snaptrace_control_table") and _library.control().is_idle():
        return None
    return found if found.size >= ctypes.sizeof(_Table) else None


# None unless the process is being traced. Each lookup of a member makes an object: hot paths keep theirs.
table = _find()

_warned = False


def connect() -> None:
    """For when a recording has begun or ended in a running process."""
    global table
    table = _find()


def flushed_trace() -> Path:
    path = ctypes.create_string_buffer(4096)
    if not (table and table.flush(path, len(path))):
        raise OSError("the trace is not being written")
    return Path(os.fsdecode(path.value))


def log() -> Logger:
    import logging  # not before, since helpers import this module, and it may be a file of the user's

    return logging.getLogger("snaptrace")


def table_or_warn() -> _Table | None:
    """If there is none, says once how to turn the annotations on."""
    global _warned
    if table is None and not _warned:
        _warned = True
        log().warning(
            "snaptrace: this process is not being recorded, so annotations do nothing; "
            "start it with: snaptrace run -- python ..., or call snaptrace.start()"
        )
    return table


def encode(name: str) -> bytes:
    """Any string as a C string."""
    return name.replace("\0", "\\x00").encode("utf-8", "backslashreplace")
