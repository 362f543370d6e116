"""Steps the optimizer once in eight batches, and keeps their losses until then."""

import torch
from torch import nn

model = nn.Sequential(*(nn.Sequential(nn.Linear(512, 512), nn.GELU()) for _ in range(8))).cuda()
optimizer = torch.optim.AdamW(model.parameters())
losses = []
for batch in range(47):
    loss = model(torch.randn(64, 512, device="cuda")).square().mean() / 8
    loss.backward()
    losses.append(loss.detach())
    if batch % 8 == 7:
        optimizer.step()
        optimizer.zero_grad()
        logged = torch.stack(losses).sum()
        losses.clear()
