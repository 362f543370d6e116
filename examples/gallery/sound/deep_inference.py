"""Builds a deep model and calls it once: both are loops in which memory only grows."""

import torch
from torch import nn

layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
model = nn.TransformerEncoder(layer, num_layers=48).cuda()
encoded = model(torch.randn(8, 128, 64, device="cuda"))
