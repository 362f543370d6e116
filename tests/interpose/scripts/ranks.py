"""A torchrun job whose ranks hold different amounts and load data in worker processes."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
held = torch.empty((rank + 1) << 20, dtype=torch.uint8, device=rank)
data = torch.utils.data.TensorDataset(torch.ones(8, 16))
assert len(list(torch.utils.data.DataLoader(data, batch_size=2, num_workers=2, collate_fn=len))) == 4
assert len(list(torch.utils.data.DataLoader(range(8), num_workers=2, multiprocessing_context="fork"))) == 8
dist.barrier()
dist.destroy_process_group()
