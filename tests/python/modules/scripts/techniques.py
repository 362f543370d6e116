"""Trains on the CPU in several ways, and prints what must be the same with the helper and without."""

import copy
import gc
import json
import pickle
import sys
import weakref

import snaptrace
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.stem = nn.Linear(16, 32)
        self.body = nn.Sequential(nn.Linear(32, 48), nn.GELU(), nn.Dropout(), nn.Linear(48, 4))
        self.reentrant = reentrant

    def forward(self, x):
        x = self.stem(x)
        return (
            self.body(x) if self.reentrant is None else checkpoint(self.body, x, use_reentrant=self.reentrant)
        )


def train(name, model, autocast=False):
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=autocast):
            loss = model(torch.randn(8, 16)).float().square().mean()
        loss.backward()
        optimizer.step()
    snaptrace.mark(name)
    facts[name] = loss.item()


def survivors():
    """Without the collector's help."""
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.randn(8, 16)
    output = model(batch)
    output.sum().backward()
    optimizer.step()
    weight = model.stem.weight
    refs = [
        weakref.ref(x)
        for x in (model, batch, output, weight, weight.grad, optimizer.state[weight]["exp_avg"])
    ]
    del model, optimizer, batch, output, weight
    return sum(ref() is not None for ref in refs)


def counting_backend(graph, inputs):
    facts["graphs"].append(len(graph.graph.nodes))
    return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)


class Broken(Net):
    def forward(self, x):
        x = self.stem(x)
        torch._dynamo.graph_break()
        return self.body(x)


def hooked():
    model = Net()
    model.stem.register_forward_hook(lambda module, inputs, output: output * 2)
    return model


torch.manual_seed(0)
torch.distributed.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=0, world_size=1)
facts = {"graphs": []}
for name, make, options in [
    ("plain", Net, {}),
    ("copied", lambda: pickle.loads(pickle.dumps(copy.deepcopy(Net()))), {}),
    ("autocast", Net, {"autocast": True}),
    ("checkpoint", lambda: Net(reentrant=False), {}),
    ("reentrant", lambda: Net(reentrant=True), {}),
    ("ddp", lambda: nn.parallel.DistributedDataParallel(Net()), {}),
    ("compiled", lambda: torch.compile(hooked(), backend=counting_backend, fullgraph=True), {}),
    ("broken", lambda: torch.compile(Broken(), backend=counting_backend), {}),
]:
    train(name, make(), **options)
    torch._dynamo.reset()
    gc.collect()


class Endless(nn.Module):
    def forward(self, x):
        return self(x)


def overflow(depth):
    """The limit is met at a different place in the helper at each depth."""
    try:
        return overflow(depth - 1) if depth else Endless()(None)
    except Exception as error:
        return type(error).__name__


facts["too deep"] = [overflow(depth) for depth in range(8)]
facts["breaks"] = sum(torch._dynamo.utils.counters["graph_break"].values())
gc.disable()
facts["survivors"] = survivors()
torch.distributed.destroy_process_group()

print(json.dumps(facts))
