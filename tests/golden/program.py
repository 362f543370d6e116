"""The program behind the golden traces, which ran on the simulator. With an argument, it is killed."""

import ctypes
import os
import sys

import snaptrace

runtime = ctypes.CDLL("libcudart.so.13")


def allocate(size):
    block = ctypes.c_void_p()
    runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(size))
    return block


with snaptrace.region("load"):
    weights = allocate(3000)
for _ in range(5):
    runtime.cudaFree(allocate(500))
    snaptrace.mark("step")
allocate(1 << 50)
allocate(20)
if sys.argv[1:]:
    os.kill(os.getpid(), 9)
