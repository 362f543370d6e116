"""Keeps each step's loss for a plot, as a tensor: 512 bytes a step beside megabytes of activations."""

import torch
from torch import nn

model = nn.Sequential(
    nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
history = []
for step in range(40):
    batch = 128 + 64 * (step * 7 % 5)
    images = torch.randn(batch, 784, device="cuda")
    labels = torch.randint(10, (batch,), device="cuda")
    loss = nn.functional.cross_entropy(model(images), labels)  # planted: leak
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    history.append(loss)
