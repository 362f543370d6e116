"""Reading PyTorch's snapshots, against its own tool, Mosaic, and Python merely loading one."""

import io
import pickle
import random
import shutil
import struct
import sys

import rig
from measure import MB, Row, compared, in_turns, timed

SIZE = 10**9
SEGMENT = 1 << 40


def write_snapshot(path):
    """As pickle writes PyTorch's: each entry has a list of its own, of frames that are shared."""
    dice = random.Random(1)

    def get(index):
        return b"j" + struct.pack("<I", index)

    def number(value):
        return b"\x8a\x08" + struct.pack("<q", value)

    def plain(value):
        out = io.BytesIO()
        pickler = pickle.Pickler(out, 2)
        pickler.fast = True
        pickler.dump(value)
        return out.getvalue()[2:-1]

    words = [
        "action",
        "addr",
        "size",
        "stream",
        "time_us",
        "frames",
        "alloc",
        "free_requested",
        "free_completed",
    ]
    frames = [{"filename": f"/job/file{n % 40}.py", "line": n, "name": f"f{n % 300}"} for n in range(1, 2000)]
    stacks = [b"".join(get(dice.randrange(len(words), 2000)) for _ in range(60)) for _ in range(600)]
    with open(path, "wb") as file:
        file.write(
            b"\x80\x04}("
            + plain("shared")
            + b"]("
            + b"".join(plain(v) + b"\x94" for v in words + frames)
            + b"e"
        )
        segment = {"device": 0, "address": SEGMENT, "total_size": 600 << 22, "stream": 0, "blocks": []}
        file.write(plain("segments") + plain([segment]) + plain("device_traces") + b"]]")
        time = 1 << 50
        while file.tell() < SIZE:
            step = [(6, n) for n in range(600)] + [(action, n) for n in range(600) for action in (7, 8)]
            file.write(b"(")
            for action, n in step:
                time += 1
                values = get(action), number(SEGMENT + (n << 22)), number((2 << 20) + n), b"K\0", number(time)
                file.write(b"}\x94(" + b"".join(get(key) + value for key, value in enumerate(values)))
                file.write(get(5) + b"]\x94(" + stacks[n] + b"eu")
            file.write(b"e")
        file.write(b"au.")


def rows(folder, _options):
    path = folder / "large.pickle"
    write_snapshot(path)
    ours = timed(rig.SNAPTRACE, "diagnose", path, statuses=(0, 2))
    theirs = timed(
        sys.executable,
        "-c",
        "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)",
        path,
    )
    yield Row("`diagnose` on a snapshot of 1 GB", ours[0], "s", theirs[0], "`pickle.load`", 1)
    yield Row("its memory", ours[1] / MB, "MB", theirs[1] / MB, "`pickle.load`", 1)


def peer_rows(snapshot, options):
    """Each of our commands against the peer's that answers the same question."""
    (viz,) = rig.TORCH_PYTHON.parents[1].glob("lib/*/site-packages/torch/cuda/_memory_viz.py")
    page = snapshot.with_suffix(".html")
    contests = [
        (["report"], "`_memory_viz.py stats`", [rig.TORCH_PYTHON, "-P", viz, "stats", snapshot]),
        (
            ["view", "-o", page],
            "`_memory_viz.py trace_plot`",
            [rig.TORCH_PYTHON, "-P", viz, "trace_plot", snapshot, "-o", page.with_stem("theirs")],
        ),
    ]
    # It is on no package index, so it takes part only where someone has installed it.
    if mosaic := shutil.which("mosaic_get_memory_usage_peak"):
        contests.append((["diagnose"], "Mosaic's peak", [mosaic, "--snapshot", snapshot]))
    for (command, *more), name, peer in contests:
        ours, theirs = in_turns(min(options.repeats, 3), [rig.SNAPTRACE, command, snapshot, *more], peer)
        yield compared(f"`{command}` on PyTorch's snapshot of that run", ours[0], "s", theirs[0], name)
        yield compared("its memory", ours[1], "MB", theirs[1], name)
