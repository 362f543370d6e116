"""Rank 0 alone keeps an averaged copy of the model. Run it with torchrun --nproc-per-node 2."""

import copy
import os

import torch
from torch import nn

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
model = nn.Sequential(nn.Linear(4096, 4096), nn.ReLU(), nn.Linear(4096, 4096)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
average = copy.deepcopy(model) if os.environ["RANK"] == "0" else None  # planted: rank_outlier
for _ in range(5):
    model(torch.randn(64, 4096, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if average is not None:
        for mean, weight in zip(average.parameters(), model.parameters()):
            mean.data.lerp_(weight.data, 0.01)
