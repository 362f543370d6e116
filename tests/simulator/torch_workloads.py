"""PyTorch workloads for the simulator's self-tests. Prints PyTorch's counters and the ledger as JSON."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

MIB = 1 << 20
kept: list[Any] = []


def transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True, device="cuda")
    encoder = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
    return nn.Sequential(nn.Embedding(1000, 128), encoder, nn.Linear(128, 1000)).cuda()


def train(model: nn.Module | None = None) -> None:
    model = model or transformer()
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(3):
        tokens = torch.randint(1000, (8, 64), device="cuda")
        with torch.autocast("cuda", torch.bfloat16, enabled=step == 1):
            logits = checkpoint(model, tokens, use_reentrant=False) if step == 2 else model(tokens)
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
    kept.extend([model, optimizer])


def out_of_memory() -> None:
    kept.append(torch.empty(1, device="cuda"))
    try:
        torch.empty(torch.cuda.mem_get_info()[1], dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        return
    raise AssertionError("more than the device holds fitted")


def streams_and_devices() -> None:
    kept.append(torch.empty(MIB, dtype=torch.uint8, pin_memory=True))
    assert kept[-1].is_pinned()
    with torch.cuda.stream(torch.cuda.Stream()):
        copy = kept[-1].cuda(non_blocking=True)
    copy.record_stream(torch.cuda.current_stream())
    kept.append(copy.to("cuda:1"))
    assert torch.tensor([3, 4]).cuda().to("cuda:1").tolist() == [3, 4]
    torch.cuda.synchronize()


def graph() -> None:
    model = nn.Linear(256, 256).cuda()
    batch = torch.randn(32, 256, device="cuda")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        model(batch).sum().backward()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured, stream=stream):
        model(batch).sum().backward()
    captured.replay()
    torch.cuda.synchronize()


def recorders() -> None:
    torch.cuda.memory._record_memory_history(stacks="python")
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        kept.append(torch.empty(MIB, dtype=torch.uint8, device="cuda"))
    assert any(event.device_memory_usage == MIB for event in profile.events())
    assert any(entry["size"] == MIB for entry in torch.cuda.memory._snapshot()["device_traces"][0])
    torch.cuda.memory._record_memory_history(None)


def convolution() -> None:
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)).cuda()
    model(torch.randn(4, 3, 32, 32, device="cuda")).sum().backward()


def distributed(backend: str = "gloo") -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group(backend)
    # Under NCCL, newer versions unpack the start-up check's answers with a kernel, which does not run here.
    options = {"init_sync": False} if backend == "nccl" and torch.__version__ >= "2.6" else {}
    train(nn.parallel.DistributedDataParallel(transformer(), **options))
    kept.clear()
    torch.distributed.destroy_process_group()


def distributed_nccl() -> None:
    distributed("nccl")


def main() -> None:
    for workload in sys.argv[1:]:
        globals()[workload]()
    torch.cuda.empty_cache()
    ledger_json = ctypes.CDLL("libcuda.so.1").simgpu_ledger_json
    ledger_json.restype = ctypes.c_char_p
    names = ["reserved_bytes.all.peak", "reserved_bytes.all.current", "allocated_bytes.all.peak"]
    statistics = [torch.cuda.memory_stats(device) for device in range(torch.cuda.device_count())]
    counters = [{name: device.get(name, 0) for name in names} for device in statistics]
    sys.stdout.write(json.dumps({"ledger": json.loads(ledger_json()), "counters": counters}) + "\n")


if __name__ == "__main__":
    main()
