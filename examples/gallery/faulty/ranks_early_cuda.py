"""Every rank makes a tensor before it has chosen its GPU. Run it with torchrun --nproc-per-node 2."""

import os

import torch
from torch import nn

CLASS_WEIGHTS = torch.ones(10, device="cuda")  # planted: stray_context

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
model = nn.Linear(1024, 10).cuda()
for _ in range(5):
    logits = model(torch.randn(256, 1024, device="cuda"))
    labels = torch.randint(10, (256,), device="cuda")
    nn.functional.cross_entropy(logits, labels, CLASS_WEIGHTS.cuda()).backward()  # type: ignore[no-untyped-call]
