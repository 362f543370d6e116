"""Keeps a sample of reconstructions on the GPU every tenth step."""

import torch
from torch import nn


def train(steps: int) -> None:
    model = nn.Sequential(nn.Linear(1024, 128), nn.GELU(), nn.Linear(128, 1024)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    samples = {}
    for step in range(steps):
        images = torch.rand(256, 1024, device="cuda")
        decoded = model(images)
        nn.functional.mse_loss(decoded, images).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            samples[step] = decoded.detach().clamp(0, 1)  # planted: leak


train(steps=100)
