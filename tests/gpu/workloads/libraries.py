"""Makes handles of cuBLAS, cuDNN and NCCL, whose allocations go through runtimes of their own."""

import ctypes
import os
from ctypes import byref, c_int, c_void_p

from support import SIMULATED, free_bytes, main, ok, open_driver, open_library


class NcclId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]


def create_cublas(library):
    ok(library.cublasCreate_v2(byref(c_void_p())))


def create_cudnn(library):
    ok(library.cudnnCreate(byref(c_void_p())))


def create_nccl(library):
    identity = NcclId()
    ok(library.ncclGetUniqueId(byref(identity)))
    ok(library.ncclCommInitRank(byref(c_void_p()), c_int(1), identity, c_int(0)))


def handles(name, count):
    """What all but the first take from the device. The first also loads the library's kernels."""
    os.environ.update(
        NCCL_CUMEM_ENABLE="1", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0"
    )
    library = ctypes.CDLL(None) if SIMULATED else open_library(name)
    create = globals()[f"create_{name}"]
    cuda = open_driver()
    create(library)
    before = free_bytes(cuda)
    for _ in range(int(count) - 1):
        create(library)
    return {"taken": before - free_bytes(cuda)}


if __name__ == "__main__":
    main(globals())
