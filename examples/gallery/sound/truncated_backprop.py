"""Unrolls a recurrent cell for a stretch of time, and detaches its state after each backward pass."""

import torch
from torch import nn

cell = nn.Linear(512, 256).cuda()
optimizer = torch.optim.RMSprop(cell.parameters())
state = torch.zeros(32, 256, device="cuda")
for _ in range(6):
    loss = torch.zeros((), device="cuda")
    for _time in range(30):
        inputs = torch.randn(32, 256, device="cuda")
        state = cell(torch.cat([inputs, state], 1)).tanh()
        loss = loss + state.square().mean()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
    state = state.detach()
