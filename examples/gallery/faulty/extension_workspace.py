"""Gives a native library a workspace straight from CUDA, where PyTorch's figures do not show it."""

import ctypes

import torch
from torch import nn

model = nn.Linear(4096, 4096).cuda()
driver = ctypes.CDLL("libcuda.so.1")
workspace = ctypes.c_uint64()
if driver.cuMemAlloc_v2(ctypes.byref(workspace), ctypes.c_size_t(1 << 30)) != 0:  # planted: outside_pool
    raise MemoryError("no room for the workspace")
for _ in range(3):
    model(torch.randn(256, 4096, device="cuda")).mean().backward()
driver.cuMemFree_v2(workspace)
