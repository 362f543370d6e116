"""Tells the recorder where an autograd node keeps the numbers that tie it to its forward operator."""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Any

import torch

from .. import _api

_MARKER = 0x5A3C_96E1_7B2D_48F0
_WORDS = 12  # fewer than any node has
_THREAD_AFTER_SEQUENCE = 3


def describe_nodes() -> None:
    try:
        offsets = _find_offsets()
    except (AttributeError, OSError, ValueError, IndexError, struct.error):
        offsets = None
    if offsets is None:
        _api.log.warning("snaptrace: with this PyTorch, backward passes are not charged to modules")
    else:
        ctypes.CDLL(None).snaptrace_autograd_layout(*map(ctypes.c_size_t, offsets))


def _find_offsets() -> tuple[int, int] | None:
    """Marks a node and looks for the mark. Reads go through the kernel, so a wrong guess cannot crash."""
    library = ctypes.CDLL("libtorch_cpu.so", mode=os.RTLD_NOLOAD)
    current_thread = library._ZN2at14RecordFunction15currentThreadIdEv
    current_thread.restype = ctypes.c_uint64
    node: Any = torch.empty(0, device="cpu", requires_grad=True).view(0).grad_fn
    node._set_sequence_nr(_MARKER)
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        (address,) = struct.unpack("q", os.pread(memory.fileno(), 8, id(node) + object.__basicsize__))
        words = struct.unpack(f"{_WORDS}Q", os.pread(memory.fileno(), 8 * _WORDS, address))
    sequence = words.index(_MARKER)
    thread = sequence + _THREAD_AFTER_SEQUENCE
    return (8 * sequence, 8 * thread) if words[thread] == current_thread() else None
