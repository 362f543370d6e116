"""Fills a bounded replay buffer with random play, then slowly replaces all of it with the policy's."""

import random
from collections import deque

import torch
from torch import Tensor, nn

random.seed(0)
policy = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256)).cuda()
optimizer = torch.optim.Adam(policy.parameters())
buffer: deque[Tensor] = deque(maxlen=120)
for _ in range(80):
    buffer.append(torch.randn(256, device="cuda"))
for _ in range(110):
    with torch.no_grad():
        buffer.append(policy(buffer[-1]))
    states = torch.stack(random.sample(buffer, 16))
    nn.functional.mse_loss(policy(states), states).backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
