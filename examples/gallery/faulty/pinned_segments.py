"""A small result lands in the space of a large temporary, so none of that space can be given back."""

import torch

MEMORY = torch.cuda.get_device_properties(0).total_memory
WIDTH = 4096
ROWS = MEMORY // 10 // (4 * WIDTH)  # a tenth of the GPU


def row_sums() -> torch.Tensor:
    features = torch.randn(6 * ROWS, WIDTH, device="cuda")
    return features.sum(1)


sums = row_sums()
correction = torch.eye(WIDTH, device="cuda")  # planted: fragmentation
index = torch.zeros(7 * ROWS, WIDTH, device="cuda")  # planted: oom
