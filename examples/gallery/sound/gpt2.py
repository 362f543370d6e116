"""Trains Hugging Face's GPT-2, built from its config with random weights, so nothing is downloaded."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config()
with torch.device("cuda"):
    model = GPT2LMHeadModel(config)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
for _ in range(8):
    tokens = torch.randint(config.vocab_size, (4, 256), device="cuda")
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
