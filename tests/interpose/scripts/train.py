"""Trains a transformer, editing this file as it goes, and prints what PyTorch counted.

usage: train.py cuda|cpu
"""

import contextlib
import json
import sys
from pathlib import Path

import torch
from torch import nn


def push_lines_down():
    Path(__file__).write_text("# an edit\n" * 3 + Path(__file__).read_text())


device = sys.argv[1]
push_lines_down()
# The host allocator has no counters, but the profiler hears of each of its blocks.
profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True)
with profiler if device == "cpu" else contextlib.nullcontext():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 256, batch_first=True), 6).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    kept = torch.empty(12345 * 512, dtype=torch.uint8, device=device)  # the global
    for _ in range(3):
        batch = torch.randn(16, 128, 64, device=device)
        loss = model(batch).sum()  # the forward pass
        loss.backward()  # the backward pass
        optimizer.step()
        push_lines_down()

if device == "cuda":
    stats = torch.cuda.memory_stats()
    keys = ("allocated_bytes.all.peak", "allocation.all.allocated", "allocated_bytes.all.current")
    print(json.dumps([stats[key] for key in keys]))
else:
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda e: e.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    print(json.dumps([peak, sum(event.nbytes() > 0 for event in events), held]))
