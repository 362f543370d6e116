"""Answers requests token by token, with a cache of keys that grows during each one and is then dropped."""

import torch
from torch import nn

project = nn.Linear(512, 512).cuda()


@torch.no_grad()
def answer(tokens: int) -> None:
    x = torch.randn(4, 1, 512, device="cuda")
    keys = project(x)
    for _ in range(tokens):
        keys = torch.cat([keys, project(x)], 1)
        x = (x @ keys.transpose(1, 2)).softmax(2) @ keys


for length in (30, 12, 45, 20, 60):
    answer(length)
