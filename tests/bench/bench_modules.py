"""What `--torch modules` and `--torch ops` add to a traced step of the transformer, on the simulator."""

import random
from statistics import median

import rig
from bench_pytorch import Contestant
from measure import Row, traced

TURNS = 30


def rows(folder, options):
    boot = rig.BUILD / "lib/snaptrace/python/snaptrace_boot"
    order = random.Random(1)
    ratios = {"modules": [], "ops": []}
    for _ in range(options.repeats):
        contestants = {
            mode: Contestant(env=traced(folder / (mode or "plain"), PYTHONPATH=boot, SNAPTRACE_TORCH=mode))
            for mode in ("", *ratios)
        }
        for turn in range(TURNS + 1):
            seconds = {
                m: contestants[m].ask("steps 2")["seconds"] for m in order.sample(list(contestants), 3)
            }
            for mode in ratios if turn > 0 else ():
                ratios[mode].append(seconds[mode] / seconds[""])
        for contestant in contestants.values():
            contestant.seconds_to_exit()
    names = [tensor["name"] for tensor in rig.snaptrace_json("tensors", folder / "modules")["tensors"]]
    assert "layers.3.linear1.weight" in names
    yield Row(
        "a traced step is slower with --torch modules by", 100 * (median(ratios["modules"]) - 1), "%", most=10
    )
    yield Row("a traced step is slower with --torch ops by", 100 * (median(ratios["ops"]) - 1), "%")
