"""Encodes a data set once and keeps it on the GPU, then trains a probe on it."""

import torch
from torch import nn

encoder = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 256)).cuda()
features = []
with torch.no_grad():
    for _ in range(30):
        images = torch.randn(256, 1024, device="cuda")
        features.append(encoder(images))

probe = nn.Linear(256, 10).cuda()
optimizer = torch.optim.SGD(probe.parameters(), lr=0.1)
for batch in features:
    labels = torch.randint(10, (256,), device="cuda")
    nn.functional.cross_entropy(probe(batch), labels).backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
