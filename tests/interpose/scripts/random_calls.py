"""Makes a seeded random sequence of driver calls of every kind, on several threads and devices.

usage: random_calls.py SEED turns|together
"""

import contextlib
import ctypes
import os
import random
import sys
import threading
from ctypes import byref, c_uint64

import driver
from driver import attempt, call, make

DEVICES = 3
GRANULE = 2 << 20
RELAXED = 2
seed, together = int(sys.argv[1]), sys.argv[2] == "together"
THREADS = 4
turns = [threading.Semaphore(int(i == 0)) for i in range(THREADS)]
primaries = [driver.start(device) for device in range(DEVICES)]
streams = []
for primary in primaries:
    call("cuCtxSetCurrent", primary)
    streams.append(make("cuStreamCreate", 1))
pools = [make("cuDeviceGetDefaultMemPool", device) for device in range(DEVICES)]
for kind, place, number in [(1, 1, 2), (driver.PINNED, driver.ON_HOST, 0), (driver.MANAGED, 1, 1)]:
    pools.append(make("cuMemPoolCreate", byref(driver.PoolProperties(kind, 0, place, number))))
chores = []  # clean-ups that any thread may do, with any device current
registered = []


def function(r, name):
    """By dlsym, by the resolver, or by the resolver's per-thread twin."""
    route = r.randrange(3)
    base = name.removesuffix("_v2")
    return name if route == 0 else driver.resolve(base, flags=driver.PER_THREAD * (route - 1))


def later(name, *arguments):
    chores.append(lambda r: call(function(r, name), *arguments))


def linear(r, size, clean_up=later):
    clean_up("cuMemFree_v2", make(function(r, "cuMemAlloc_v2"), size))


def pitched(r, size, clean_up=later):
    clean_up(
        "cuMemFree_v2", make(function(r, "cuMemAllocPitch_v2"), byref(c_uint64()), size % 5000 + 1, 7, 4)
    )


def managed(r, size, clean_up=later):
    clean_up("cuMemFree_v2", make(function(r, "cuMemAllocManaged"), size, 1))


def pinned(r, size, clean_up=later):
    clean_up("cuMemFreeHost", make(function(r, r.choice(["cuMemHostAlloc", "cuMemAllocHost_v2"])), size, 0))


def register(r, size, clean_up=later):
    registered.append(memory := ctypes.create_string_buffer(size % 9000 + 1))
    call(function(r, "cuMemHostRegister_v2"), ctypes.addressof(memory), len(memory), 0)
    clean_up("cuMemHostUnregister", ctypes.addressof(memory))


def array(r, size, clean_up=later):
    form, channels = r.choice([1, 2, 3, 8, 9, 10, 16, 32]), r.choice([1, 2, 4])
    width, height, depth = size % 100 + 1, r.randrange(1, 50), r.randrange(9)
    shape = driver.Shape(width, height, depth, form, channels, r.choice([0, 0, 0x80, 1 if depth else 0]))
    choice = r.randrange(3)
    if choice == 0:
        flat = driver.FlatShape(width, height, form, channels)
        clean_up("cuArrayDestroy", make(function(r, "cuArrayCreate_v2"), byref(flat)))
    elif choice == 1:
        clean_up("cuArrayDestroy", make(function(r, "cuArray3DCreate_v2"), byref(shape)))
    else:
        handle = make(function(r, "cuMipmappedArrayCreate"), byref(shape), r.randrange(1, 10))
        clean_up("cuMipmappedArrayDestroy", handle)


def ordered(r, size):
    stream = r.choice([0, *streams])
    if r.random() < 0.5:
        pointer = make(function(r, "cuMemAllocAsync"), size, stream)
    else:
        pointer = make(function(r, "cuMemAllocFromPoolAsync"), size, r.choice(pools), stream)
    later(r.choice(["cuMemFreeAsync", "cuMemFree_v2"]), pointer, r.choice([0, *streams]))


def virtual(r, size):
    """Adjacent mappings, whose references and mappings then go in any order."""
    count, size = r.randrange(1, 4), GRANULE * (size % 3 + 1)
    base = make("cuMemAddressReserve", count * size, 0, 0, 0)
    endings = []
    for pointer in range(base, base + count * size, size):
        place = r.choice([(driver.ON_DEVICE, r.randrange(DEVICES))] * 3 + [(3, 0)])
        handle = make(function(r, "cuMemCreate"), size, byref(driver.PoolProperties(1, 1, *place)), 0)
        call(function(r, "cuMemMap"), pointer, size, 0, handle, 0)
        if r.random() < 0.3:
            call(function(r, "cuMemRelease"), handle)
        else:
            endings.append(("cuMemRelease", handle))
        if r.random() < 0.5:
            endings.append(("cuMemRelease", make(function(r, "cuMemRetainAllocationHandle"), pointer + 4096)))
    step = r.choice([size, count * size])
    endings += [("cuMemUnmap", pointer, step) for pointer in range(base, base + count * size, step)]
    for ending in endings:
        later(*ending)


def imported(r, size):
    choice = r.randrange(4)
    shared = driver.Opaque()
    if choice == 0:
        call("cuIpcGetMemHandle", byref(shared), make("cuMemAlloc_v2", size))
        for pointer in [
            make(function(r, "cuIpcOpenMemHandle_v2"), shared, 1) for _ in range(r.randrange(1, 4))
        ]:
            later("cuIpcCloseMemHandle", pointer)
    elif choice == 1:
        call("cuMemPoolExportPointer", byref(shared), make("cuMemAllocFromPoolAsync", size, pools[0], 0))
        later("cuMemFree_v2", make(function(r, "cuMemPoolImportPointer"), pools[0], byref(shared)))
    elif choice == 2:
        owned = make("cuMemCreate", GRANULE, byref(driver.PoolProperties(1, 1, 1, 0)), 0)
        descriptor = make("cuMemExportToShareableHandle", owned, 1, 0)
        handle = make(function(r, "cuMemImportFromShareableHandle"), descriptor, 1)
        pointer = make("cuMemAddressReserve", GRANULE, 0, 0, 0)
        call(function(r, "cuMemMap"), pointer, GRANULE, 0, handle, 0)
        later("cuMemRelease", handle)
        later("cuMemUnmap", pointer, GRANULE)
    else:
        memory = make("cuImportExternalMemory", (c_uint64 * 16)(1, 0, 0, size))
        later(
            "cuMemFree_v2",
            make(function(r, "cuExternalMemoryGetMappedBuffer"), memory, (c_uint64 * 16)(0, size)),
        )


def graph(r, size):
    """One allocation is freed inside the graph, and one outlives each launch."""
    stream = make("cuStreamCreate", 1)
    if r.random() < 0.5:
        call("cuStreamBeginCapture_v2", stream, RELAXED)
        inner, outer = (make(function(r, "cuMemAllocAsync"), size + extra, stream) for extra in (0, 1))
        call(function(r, "cuMemFreeAsync"), inner, stream)
        call("cuStreamEndCapture", stream, byref(handle := c_uint64()))
    else:
        handle = make("cuGraphCreate", 0)
        place = driver.PoolProperties(1, 0, driver.ON_DEVICE, r.randrange(DEVICES))
        node = driver.AllocationNode(place, size=size)
        make(function(r, "cuGraphAddMemAllocNode"), handle, 0, 0, byref(node))
        make(function(r, "cuGraphAddMemFreeNode"), handle, 0, 0, node.pointer)
        generic = (c_uint64 * 32)(10)  # an allocation node; its parameters begin at byte 16
        node = driver.AllocationNode.from_buffer(generic, 16)
        node.pool, node.size = place, size + 1
        make(function(r, "cuGraphAddNode_v2"), handle, 0, 0, 0, generic)
        outer = node.pointer
    executable = make(function(r, "cuGraphInstantiateWithFlags"), handle, 0)
    call(function(r, "cuGraphDestroy"), handle)
    for _ in range(r.randrange(1, 3)):
        call(function(r, "cuGraphLaunch"), executable, stream)
        call(function(r, "cuMemFree_v2"), outer)
    if r.random() < 0.5:
        call(function(r, "cuGraphLaunch"), executable, stream)
    call(function(r, "cuGraphExecDestroy"), executable)


def short_lived_context(r, size):
    """Its end frees most of what is made in it, but not stream-ordered or virtual memory."""
    context = make(driver.resolve("cuCtxCreate", 3020), 0, r.randrange(DEVICES))
    for kind in (linear, pitched, managed, pinned, register, array):
        kind(r, size, clean_up=lambda *_: None)
    ordered(r, size)
    virtual(r, size)
    call(function(r, r.choice(["cuCtxDestroy_v2", "cuCtxDetach"])), context)


def mistake(r, size):
    assert attempt(function(r, "cuMemAlloc_v2"), byref(c_uint64()), 1 << 45) == 2
    assert attempt(function(r, "cuMemFree_v2"), 0x1000 + size) != 0
    pointer = make("cuMemAlloc_v2", size)
    assert attempt(function(r, "cuMemFreeHost"), pointer) != 0
    later("cuMemFree_v2", pointer)


KINDS = [linear, pitched, managed, pinned, register, array, ordered, ordered, virtual, imported, graph]
KINDS += [short_lived_context, mistake]
picking = threading.Lock()


@contextlib.contextmanager
def turn(index):
    """Unless the threads run together they go round, so that a seed gives one sequence of calls."""
    together or turns[index].acquire()
    try:
        yield
    finally:
        turns[(index + 1) % THREADS].release()


def work(index):
    r = random.Random(seed * 10 + index)
    for _ in range(400):
        with turn(index):
            call("cuCtxSetCurrent", r.choice(primaries))
            with picking:
                chore = chores.pop(r.randrange(len(chores))) if chores and r.random() < 0.55 else None
            chore(r) if chore else r.choice(KINDS)(r, r.randrange(1, 1 << 20))


threading.excepthook = lambda error: (sys.__excepthook__(*error[:3]), os._exit(1))
threads = [threading.Thread(target=work, args=(i,)) for i in range(THREADS)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()

# Device 0 is reset; device 1 loses one of two references; device 2 loses its last.
call(driver.resolve("cuDevicePrimaryCtxReset", 7000), 0)
make("cuDevicePrimaryCtxRetain", 1)
call("cuDevicePrimaryCtxRelease_v2", 1)
call(driver.resolve("cuDevicePrimaryCtxRelease", 7000), 2)
