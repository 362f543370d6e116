"""Just enough of the CUDA driver, through ctypes, by either of its run-time routes."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

library = ctypes.CDLL("libcuda.so.1")
PER_THREAD = 2
PINNED, MANAGED = 1, 2
ON_DEVICE, ON_HOST = 1, 2


class PoolProperties(ctypes.Structure):
    _fields_ = [(name, c_int) for name in ("type", "handles", "place", "id")] + [("rest", c_uint64 * 9)]


class Shape(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("width", "height", "depth")]
    _fields_ += [(name, c_uint) for name in ("format", "channels", "flags")]


class FlatShape(ctypes.Structure):
    _fields_ = [("width", c_size_t), ("height", c_size_t), ("format", c_uint), ("channels", c_uint)]


class Opaque(ctypes.Structure):
    _fields_ = [("bytes", c_uint64 * 8)]


class AllocationNode(ctypes.Structure):
    _fields_ = [("pool", PoolProperties), ("access", c_uint64 * 2), ("size", c_size_t), ("pointer", c_uint64)]


def resolve(name, version=13000, flags=0):
    """The address that cuGetProcAddress gives, or None."""
    function = c_void_p()
    library.cuGetProcAddress_v2(name.encode(), byref(function), version, c_uint64(flags), None)
    return function.value


def attempt(function, *arguments):
    """Calls an exported name or an address, and returns the status. Integers go as 64 bits."""
    if isinstance(function, str):
        function = ctypes.cast(getattr(library, function), c_void_p).value
    words = [c_uint64(a) if isinstance(a, int) else a for a in arguments]
    return ctypes.CFUNCTYPE(
        c_int, *[type(a) if isinstance(a, (c_uint64, Opaque)) else c_void_p for a in words]
    )(function)(*words)


def call(function, *arguments):
    status = attempt(function, *arguments)
    assert status == 0, (function, status)


def make(function, *arguments):
    """Calls a function whose first parameter receives a handle or a pointer, and returns that."""
    result = c_uint64()
    call(function, byref(result), *arguments)
    return result.value


def start(device=0):
    call("cuInit", 0)
    context = make("cuDevicePrimaryCtxRetain", device)
    call("cuCtxSetCurrent", context)
    return context
