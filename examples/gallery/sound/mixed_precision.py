"""Trains under autocast with clipped gradients, and keeps the three latest copies of the weights."""

from collections import deque

import torch
from torch import Tensor, nn

model = nn.Sequential(nn.Linear(512, 2048), nn.LayerNorm(2048), nn.GELU(), nn.Linear(2048, 512)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
copies: deque[dict[str, Tensor]] = deque(maxlen=3)
for step in range(60):
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(torch.randn(256, 512, device="cuda")).square().mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 6 == 0:
        copies.append({name: weight.clone() for name, weight in model.state_dict().items()})
