"""Scenarios on the driver and NVML alone, so that they run under any version of CUDA."""

import ctypes
import os
import time
import uuid
from ctypes import Structure, byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from support import MIB, free_bytes, main, not_run, ok, open_driver

BYTES = 256 * MIB
PER_THREAD = 2
EXPORTS = [
    ("cuMemAlloc_v2", "cuMemAlloc", 3020, 0),
    ("cuMemFree_v2", "cuMemFree", 3020, 0),
    ("cuMemHostAlloc", "cuMemHostAlloc", 2020, 0),
    ("cuMemAllocAsync", "cuMemAllocAsync", 11020, 0),
    ("cuMemAllocAsync_ptsz", "cuMemAllocAsync", 11020, PER_THREAD),
    ("cuMemCreate", "cuMemCreate", 10020, 0),
    ("cuMemUnmap", "cuMemUnmap", 10020, 0),
    ("cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxReset", 11000, 0),
]


class AllocationProperties(Structure):
    _fields_ = [
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location_id", c_int),
        ("win32", c_void_p),
        ("flags", c_uint64),
    ]


class NvmlProcess(Structure):
    _fields_ = [("pid", c_uint), ("bytes", c_uint64), ("gpu_instance", c_uint), ("compute_instance", c_uint)]


def resolve(cuda, name, version, flags=0):
    address = c_void_p()
    ok(cuda.cuGetProcAddress(name.encode(), byref(address), c_int(version), c_uint64(flags)))
    return address.value


def addresses():
    cuda = open_driver()
    return {
        "compared": len(EXPORTS),
        "different": [
            symbol
            for symbol, *request in EXPORTS
            if resolve(cuda, *request) != ctypes.cast(cuda[symbol], c_void_p).value
        ],
    }


def one_block(route):
    cuda = open_driver()
    allocate, free = cuda.cuMemAlloc_v2, cuda.cuMemFree_v2
    if route == "cuGetProcAddress":
        allocate = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t)(resolve(cuda, "cuMemAlloc", 3020))
        free = ctypes.CFUNCTYPE(c_int, c_uint64)(resolve(cuda, "cuMemFree", 3020))
    block = c_uint64()
    before = free_bytes(cuda)
    ok(allocate(byref(block), c_size_t(BYTES)))
    taken = before - free_bytes(cuda)
    ok(free(block))
    return {"bytes": BYTES, "taken": taken}


def unmap_several():
    """Maps four handles side by side and releases them, so that the one unmap is what frees them."""
    cuda = open_driver()
    piece = BYTES // 4
    properties = AllocationProperties(type=1, location_type=1)
    base, handle, block = c_uint64(), c_uint64(), c_uint64()
    zero = c_uint64(0)
    ok(cuda.cuMemAddressReserve(byref(base), c_size_t(BYTES), zero, zero, zero))
    for offset in range(0, BYTES, piece):
        ok(cuda.cuMemCreate(byref(handle), c_size_t(piece), byref(properties), zero))
        ok(cuda.cuMemMap(c_uint64(base.value + offset), c_size_t(piece), zero, handle, zero))
        ok(cuda.cuMemRelease(handle))
    before = free_bytes(cuda)
    ok(cuda.cuMemUnmap(base, c_size_t(BYTES)))
    returned = free_bytes(cuda) - before
    ok(cuda.cuMemAlloc_v2(byref(block), c_size_t(piece)))
    return {"mapped": BYTES, "returned": returned, "kept": piece}


def nvml():
    """How much more NVML sees after one allocation: on the device, and in each process by its PID."""
    cuda = open_driver()
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError as error:
        not_run(str(error))
    identity, device = ctypes.create_string_buffer(16), c_void_p()
    ok(cuda.cuDeviceGetUuid(identity, c_int(0)))
    ok(library.nvmlInit_v2())
    ok(library.nvmlDeviceGetHandleByUUID(f"GPU-{uuid.UUID(bytes=identity.raw)}".encode(), byref(device)))

    def sample():
        memory, count, records = (c_uint64 * 3)(), c_uint(512), (NvmlProcess * 1024)()
        used = memory[2] if library.nvmlDeviceGetMemoryInfo(device, memory) == 0 else None
        listed = library.nvmlDeviceGetComputeRunningProcesses_v3(device, byref(count), records) == 0
        return used, {record.pid: record.bytes for record in records[: count.value if listed else 0]}

    used_before, before = sample()
    ok(cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(BYTES)))
    used, after = sample()
    growth = {pid: size - before.get(pid, 0) for pid, size in after.items()}
    time.sleep(0.3)  # for the recorder's own sample
    return {
        "process_bytes": after.get(os.getpid()),
        "device": None if used is None else used - used_before,
        "own": growth.get(os.getpid()),
        "processes": growth,
    }


if __name__ == "__main__":
    main(globals())
