"""Appends every batch's embeddings to one tensor, which is copied to a larger block each time."""

import torch
from torch import nn

encoder = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 256)).cuda()
seen = torch.empty(0, 256, device="cuda")
with torch.no_grad():
    for _ in range(60):
        queries = torch.randn(1024, 512, device="cuda")
        embeddings = nn.functional.normalize(encoder(queries))
        seen = torch.cat([seen, embeddings])  # planted: leak
