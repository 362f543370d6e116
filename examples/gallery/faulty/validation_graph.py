"""Validates without torch.no_grad(), so the running total holds every batch's graph until the GPU is full."""

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(1024, 8192)
        self.down = nn.Linear(8192, 1024)
        self.head = nn.Linear(1024, 100)

    def forward(self, x: Tensor) -> Tensor:
        hidden = torch.relu(self.up(x))  # planted: leak oom
        x = x + self.down(hidden)
        logits: Tensor = self.head(x.mean(1))
        return logits


def validate(model: nn.Module, batches: int) -> Tensor:
    total = torch.zeros((), device="cuda")
    for _ in range(batches):
        features = torch.randn(32, 512, 1024, device="cuda")
        labels = torch.randint(100, (32,), device="cuda")
        total += nn.functional.cross_entropy(model(features), labels)
    return total / batches


validate(Classifier().cuda().eval(), batches=1000)
