"""Serves requests on four threads, and caches each answer under a key that never comes again."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

model = nn.Sequential(nn.Embedding(5000, 256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)).cuda()
answers: dict[int, Tensor] = {}


@torch.inference_mode()
def serve(request: int) -> None:
    tokens = torch.randint(5000, (8, 16 + request * 37 % 200), device="cuda")
    hidden = model(tokens)
    answers[request] = hidden.mean(1)  # planted: leak


with ThreadPoolExecutor(4) as pool:
    list(pool.map(serve, range(200)))
