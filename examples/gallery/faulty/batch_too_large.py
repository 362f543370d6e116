"""Runs out of memory in the first forward pass. Its activations pile up layer by layer, but do not leak."""

import torch
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(512)
        self.up = nn.Linear(512, 4096)
        self.down = nn.Linear(4096, 512)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        hidden = nn.functional.gelu(self.up(normed))  # planted: oom
        update: Tensor = self.down(hidden)
        return x + update


model = nn.Sequential(*(Block() for _ in range(48))).cuda()
gibibytes = torch.cuda.get_device_properties(0).total_memory >> 30
model(torch.randn(2 * gibibytes, 1000, 512, device="cuda")).mean().backward()
