"""Runs each block again in the backward pass instead of keeping its activations."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

blocks = nn.ModuleList(
    nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)) for _ in range(12)
).cuda()
optimizer = torch.optim.Adam(blocks.parameters())
for _ in range(8):
    x = torch.randn(8, 128, 256, device="cuda")
    for block in blocks:
        x = x + checkpoint(block, x, use_reentrant=False)
    x.square().mean().backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
