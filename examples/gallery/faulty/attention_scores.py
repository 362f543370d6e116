"""Computes attention by hand, so the scores of all pairs of tokens exist at once."""

import torch
from torch import nn

project = nn.Linear(512, 3 * 512).cuda()
with torch.no_grad():
    for _ in range(10):
        tokens = torch.randn(8, 4096, 512, device="cuda")
        q, k, v = project(tokens).chunk(3, dim=2)
        attended = (q @ k.transpose(1, 2)).softmax(2) @ v  # planted: spike
