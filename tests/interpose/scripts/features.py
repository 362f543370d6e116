"""Uses every corner of PyTorch's allocator, and prints its counters for each device."""

import json
import os

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

native = "cudaMallocAsync" not in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
native = native and "PYTORCH_NO_CUDA_MEMORY_CACHING" not in os.environ
models = [nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 512)).cuda(i) for i in range(2)]
for step in range(3):
    for model in models:
        device = next(model.parameters()).device
        batch = (
            torch.empty(1000 * (step + 1), 512).pin_memory().to(device, non_blocking=True).requires_grad_()
        )
        stream = torch.cuda.Stream(device)
        with torch.cuda.stream(stream):
            side = batch * 2
        side.record_stream(torch.cuda.current_stream(device))
        checkpoint(model, side, use_reentrant=step == 1).sum().backward()  # the backward pass
    torch.cuda.empty_cache()

try:
    torch.empty(1 << 40, device="cuda")  # too much
except RuntimeError as error:
    assert isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)

if native:
    graph = torch.cuda.CUDAGraph()
    static = torch.empty(1 << 20, device="cuda")
    with torch.cuda.graph(graph):
        result = static * 2 + 1
    graph.replay()

    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profiler:
        profiled = torch.empty(777 * 512, dtype=torch.uint8, device="cuda")
    assert 777 * 512 in [event.nbytes() for event in profiler.profiler.kineto_results.events()]
    print(json.dumps([torch.cuda.memory_stats(i) for i in range(2)]))
