"""Finds the installed recorder and commands, and the recorder's functions that are for this package alone."""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_char_p, c_int, c_uint64, c_void_p
from pathlib import Path

_RECORDER = "lib/libsnaptrace.so"


class Control(ctypes.Structure):
    """As interpose/late/recording.cpp lays it out. The calls that may wait let the GIL go."""

    _fields_ = [
        ("start", CFUNCTYPE(c_int, c_char_p)),
        ("stop", CFUNCTYPE(None)),
        ("is_idle", PYFUNCTYPE(ctypes.c_bool)),
        ("adopt", PYFUNCTYPE(None, c_void_p)),
        ("end_adoption", PYFUNCTYPE(None, c_char_p)),
        ("call_helper", PYFUNCTYPE(ctypes.c_bool, c_char_p)),
        ("read_size", PYFUNCTYPE(c_uint64, c_char_p)),
    ]


def control_in(library: ctypes.CDLL) -> Control:
    found: Control = PYFUNCTYPE(POINTER(Control))(("snaptrace_control_table", library))().contents
    return found


def _loaded_prefix() -> Path | None:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if line.endswith(b"/" + _RECORDER.encode()):
            return Path(os.fsdecode(line.split(maxsplit=5)[5])).parents[1]
    return None


@functools.cache
def prefix() -> Path:
    """That of the loaded recorder, or the one that this package lies in, or that of the command on PATH."""
    if loaded := _loaded_prefix():
        return loaded
    command = shutil.which("snaptrace")
    for folder in (
        *Path(os.path.abspath(__file__)).parents,
        *([Path(command).resolve().parents[1]] if command else []),
    ):
        if (folder / _RECORDER).exists():
            return folder
    raise OSError(f"snaptrace's {_RECORDER} was not found; install the wheel, or put snaptrace on PATH")


@functools.cache
def control() -> Control:
    """Loads the recorder if need be, which by itself records nothing."""
    try:
        return control_in(ctypes.CDLL(None))
    except AttributeError:
        return control_in(ctypes.CDLL(str(prefix() / _RECORDER)))


def read_size(size: int | str) -> int:
    """As the commands read one."""
    number: int = control().read_size(str(size).encode())
    if not number:
        raise ValueError(f'{size!r} is not a size above zero, such as "2 GiB" or "512M"')
    return number
