"""Makes a PyTorch program from a seed: some holdings, a round of scenes, and an ending."""

import random
from dataclasses import dataclass
from pathlib import Path

ODD_TENSORS = (
    *("sparse", "csr", "nested", "meta", "fake", "lazy module", "subclass", "wrapper", "copy on write"),
    *("freed storage", "packed graph", "views", "conjugate", "storage", "inference", "mkldnn", "pinned"),
)
GRAPHS = "records", "table", "chain", "nest", "closures", "generators", "views"
SETTINGS = (
    "gc.disable()",
    "gc.set_threshold(50, 5, 5)",
    "sys.setswitchinterval(0.0001)",
    "sys.setswitchinterval(0.05)",
    "threading.Thread(target=threading.Event().wait, name='idle', daemon=True).start()",
    "atexit.register(lambda: print('at exit', gc.isenabled(), torch.cuda.memory_allocated()))",
)
# The last two skip Python's own exit, and so the search for keepers there.
ENDINGS = "pass", "sys.exit(3)", "torch.nn.Linear(2, 2).cuda()(anchor)", "holdings.block(1 << 40)"
ABRUPT_ENDINGS = "os._exit(4)", "os.kill(os.getpid(), signal.SIGTERM)"


@dataclass
class Program:
    seed: int
    mode: str  # how snaptrace gets in: run, preload, late or attach
    fresh: bool  # in an interpreter of its own, not forked from one that has imported PyTorch
    host_bytes: int
    abrupt: bool
    allocator: str
    source: str


def _scenes(dice):
    """The parameters that each scene would have in this program."""
    pick, flip = dice.choice, lambda: dice.random() < 0.5
    training = {
        "layers": dice.randint(2, 10),
        "steps": dice.randint(3, 20),
        "optimizer": pick(["SGD", "AdamW", "RMSprop"]),
        "style": pick(["plain", "plain", "autocast", "checkpoint"]),
    }
    growth = {"steps": dice.randint(8, 120), "pause": pick([0, 0, 0.001])}
    return {
        "train": training,
        "threads_train": {"threads": pick([2, 3]), "share_gpu": flip(), "with_snaptrace": flip(), **training},
        "replace_gradients": {"layers": dice.randint(10, 60), "steps": dice.randint(10, 60)},
        "grow": growth,
        "fail_beside_growth": {"failures": dice.randint(1, 4), "with_snaptrace": flip(), **growth},
        "halve_the_batch": {"keep_error": flip()},
        "optimizer_per_parameter": {"layers": dice.randint(5, 40), "steps": 2},
        "many_models": {"count": dice.randint(10, 150)},
        "hostile_model": {"steps": dice.randint(1, 4)},
        "tracebacks": {},
        "lifetimes": {"repeats": dice.randint(1, 4)},
        "children": {
            "count": dice.randint(1, 3),
            "sigchld": pick(["default", "ignored", "handled", "handled"]),
            "start": pick(["fork", "fork", "exec", "subprocess"]),
        },
        "pipes": {"count": dice.randint(1, 4)},
    }


def _play(function, **parameters):
    return f"play({', '.join([function, *(f'{name}={value!r}' for name, value in parameters.items())])})"


def generate(seed):
    dice = random.Random(seed)
    (mode,) = dice.choices(["run", "attach", "late", "preload"], [54, 25, 18, 3])
    fresh = mode == "preload" or dice.random() < 0.03  # each costs seconds, as do gigabytes
    host_bytes = dice.choice([1 << 30, 2 << 30]) if dice.random() < 0.03 else 0

    setup = [setting for setting in SETTINGS if dice.random() < 0.2]
    if dice.random() < 0.6:
        setup.append("odd = " + _play("holdings.odd_tensors", kinds=dice.sample(ODD_TENSORS, 5)))
    if dice.random() < 0.4:
        setup.append("hostile = " + _play("holdings.hostile_objects"))
    if dice.random() < 0.3:
        (size,) = dice.choices([10_000, 100_000, 1_000_000], [5, 4, 1])
        setup.append("graph = " + _play("holdings.object_graph", shape=dice.choice(GRAPHS), size=size))

    scenes = _scenes(dice)
    names = dice.sample(sorted(scenes), dice.randint(2, 4))
    # The two commonest ways to harm get more than their share.
    names += [name for name in ("threads_train", "grow") if name not in names and dice.random() < 0.25]
    body = [_play(f"scenes.{name}", **scenes[name]) for name in names]
    if host_bytes:
        setup.append("host = " + _play("holdings.host_memory", size=host_bytes))
        body.insert(0, "scenes.rewrite(host)")
    if mode == "late" or dice.random() < 0.2:
        place = dice.choice([setup, body])
        place.insert(dice.randint(0, len(place)), "probes.use_snaptrace()")

    (ending,) = dice.choices([*ENDINGS, *ABRUPT_ENDINGS], [10, 2, 2, 2, 1, 1])
    lines = [
        f"# Seed {seed}, for {mode}.",
        "import atexit, gc, os, signal, sys, threading",
        f"sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})",
        "import probes",
        "probes.begin()",
        "import torch, holdings, scenes",
        "from probes import play",
        "anchor = holdings.block(3 << 20)",
        *setup,
        "for _ in probes.rounds():",
        *(f"    {line}" for line in body),
        "probes.end()",
        ending,
    ]
    allocator = "expandable_segments:True" if dice.random() < 0.15 else ""
    return Program(
        seed, mode, fresh, host_bytes, ending in ABRUPT_ENDINGS, allocator, "\n".join(lines) + "\n"
    )
