"""A second thread loads batches onto the GPU ahead of the training loop, through a bounded queue."""

import queue
import threading

import torch
from torch import Tensor, nn

STEPS = 80
batches: queue.Queue[Tensor] = queue.Queue(maxsize=16)


def load() -> None:
    for _ in range(STEPS):
        batches.put(torch.zeros(64, 256).cuda())


model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters())
threading.Thread(target=load).start()
for _ in range(STEPS):
    model(batches.get()).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
