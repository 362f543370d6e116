"""Caches one causal mask for each padded length, so it grows ever more slowly and then stops."""

import functools
import random

import torch
from torch import Tensor, nn


@functools.cache
def causal_mask(length: int) -> Tensor:
    return torch.full((length, length), -torch.inf, device="cuda").triu(1)


random.seed(0)
project = nn.Linear(64, 64).cuda()
with torch.no_grad():
    for _ in range(120):
        length = 16 * random.randint(1, 32)
        x = project(torch.randn(4, length, 64, device="cuda"))
        weights = (x @ x.transpose(1, 2) + causal_mask(length)).softmax(2)
