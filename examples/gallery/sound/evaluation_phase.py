"""Collects predictions in an evaluation after each epoch, and in a longer one at the end."""

import torch
from torch import Tensor, nn

model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Dropout(), nn.Linear(1024, 100)).cuda()
optimizer = torch.optim.AdamW(model.parameters())


@torch.no_grad()
def predict(batches: int) -> Tensor:
    model.eval()
    predictions = []
    for _ in range(batches):
        logits = model(torch.randn(512, 512, device="cuda"))
        predictions.append(logits.softmax(1))
    model.train()
    return torch.cat(predictions)


for _epoch in range(3):
    for _ in range(15):
        labels = torch.randint(100, (128,), device="cuda")
        loss = nn.functional.cross_entropy(model(torch.randn(128, 512, device="cuda")), labels)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    validation = predict(batches=10)
test = predict(batches=60)
