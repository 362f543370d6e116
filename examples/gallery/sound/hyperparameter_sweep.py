"""Trains ever wider models one after another, and drops each before it makes the next."""

import torch
from torch import nn


def trial(width: int) -> None:
    model = nn.Sequential(nn.Linear(128, width), nn.ReLU(), nn.Linear(width, 1)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(5):
        model(torch.randn(256, 128, device="cuda")).mean().backward()
        optimizer.step()
        optimizer.zero_grad()


for width in range(256, 2816, 256):
    trial(width)
