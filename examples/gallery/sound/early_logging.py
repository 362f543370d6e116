"""Keeps the gradient norms of the warm-up steps, and each epoch's losses until that epoch ends."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters())
warm_up_norms = []
for epoch in range(3):
    losses = []
    for step in range(25):
        loss = model(torch.randn(64, 256, device="cuda")).abs().mean()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        if 25 * epoch + step < 45:
            warm_up_norms.append(norm)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    mean = torch.stack(losses).mean()
