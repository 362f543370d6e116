"""Two threads that each train a model, recorded from the start, from a late start or by `attach`."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

from pytorch import torch, with_counters
from support import main, not_run

nn = torch.nn
STEPS = 20
actor = nn.Sequential(OrderedDict(encoder=nn.Linear(512, 1024), policy=nn.Linear(1024, 1024))).cuda()
critic = nn.Sequential(OrderedDict(trunk=nn.Linear(512, 1024), value=nn.Linear(1024, 1024))).cuda()
actions, values = [], []


def train(model, outputs, warm, recording):
    """Keeps outputs only once it is recorded, so that the peak comes then."""
    optimizer = torch.optim.AdamW(model.parameters())
    try:
        while len(outputs) < STEPS:
            keep = recording.is_set()
            optimizer.zero_grad()
            output = model(torch.ones(1024, 512, device="cuda"))
            output.sum().backward()
            optimizer.step()
            if keep:
                outputs.append(output.detach())
            warm.set()
    finally:
        warm.set()


def train_both(recorder):
    """Enters `recorder` while both threads are training, and leaves it when they have finished."""
    recording = threading.Event()
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        trainers = []
        try:
            for model, outputs in (actor, actions), (critic, values):
                warm = threading.Event()
                trainers.append(pool.submit(train, model, outputs, warm, recording))
                warm.wait()
            stack.enter_context(recorder)
        finally:
            recording.set()
        for trainer in trainers:
            trainer.result()
    weights = {name: list(it.shape) for model in (actor, critic) for name, it in model.named_parameters()}
    makers = {"actions": "policy", "values": "value"}
    return {"weights": weights, "kept": {f"{it}[{n}]": makers[it] for it in makers for n in range(STEPS)}}


@contextlib.contextmanager
def started(folder):
    import snaptrace

    snaptrace.start(folder)
    yield
    snaptrace.stop()


@contextlib.contextmanager
def attached(snaptrace, folder):
    set_ptracer = 0x59616D61  # or else Yama may let only our ancestors debug us
    ctypes.CDLL(None).prctl(set_ptracer, ctypes.c_ulong(os.getpid()), 0, 0, 0)
    command = snaptrace, "attach", str(os.getpid()), "--quiet", "-o", folder
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as attach:
        said = attach.stderr.readline()
        if "recording process" not in said:
            said = "attach: " + (said + attach.stderr.read()).strip()
            is_the_machine = re.search("needs gdb|ptrace_scope|forbids ptrace|cannot restore", said)
            not_run(said) if is_the_machine else sys.exit(said)
        try:
            yield
        finally:
            attach.send_signal(signal.SIGINT)
            said = attach.stderr.read()
    if attach.returncode != 0:
        sys.exit(f"attach ended with {attach.returncode}: {said}")


def scenario(recorder):
    return lambda *arguments: with_counters(train_both, recorder(*arguments))


if __name__ == "__main__":
    main({"plain": scenario(contextlib.nullcontext), "late": scenario(started), "attach": scenario(attached)})
