"""Three steps of a deep model: little but warm-up, in which gradients and optimizer state appear."""

import torch
from torch import nn

layers = [nn.Linear(256, 256).cuda() for _ in range(40)]
optimizer = torch.optim.Adam([weight for layer in layers for weight in layer.parameters()], foreach=False)
for _ in range(3):
    x = torch.randn(128, 256, device="cuda")
    for layer in layers:
        x = layer(x)
        x = x.relu()
    x.mean().backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
