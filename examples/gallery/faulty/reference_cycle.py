"""Each batch stores its own bound method, so it waits for the garbage collector."""

import gc

import torch
from torch import Tensor, nn


class Batch:
    def __init__(self) -> None:
        self.images = torch.randn(2048, 1024, device="cuda")  # planted: cycle
        self.transforms = [self.flipped]

    def flipped(self) -> Tensor:
        return self.images.flip(1)


model = nn.Linear(1024, 10).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _epoch in range(4):
    for _ in range(15):
        batch = Batch()
        model(batch.transforms[0]()).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    gc.collect()
