"""Empties PyTorch's cache after every step, so the next step has to call cudaMalloc again."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 8192), nn.Tanh(), nn.Linear(8192, 512)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
inputs = torch.randn(4096, 512, device="cuda")
for _ in range(20):
    model(inputs).mean().backward()  # planted: churn
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.empty_cache()
