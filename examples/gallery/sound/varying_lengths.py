"""Trains on sequences of random lengths, and then on a curriculum of ever longer ones."""

import random

import torch
from torch import nn

random.seed(0)
embedding = nn.Embedding(1000, 128).cuda()
layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True).cuda()
optimizer = torch.optim.AdamW([*embedding.parameters(), *layer.parameters()])
for length in [random.randint(16, 512) for _ in range(20)] + list(range(32, 672, 32)):
    tokens = torch.randint(1000, (16, length), device="cuda")
    hidden = layer(embedding(tokens))
    logits = hidden @ embedding.weight.T
    nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
