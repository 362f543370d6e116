"""The speed of the search for keepers, and of replaying a history under other settings."""

from statistics import median

import rig
from bench_pytorch import Contestant
from measure import Row, as_run, in_turns

OBJECTS = """
import gc, time, torch, snaptrace
class Record: pass
records = [Record() for _ in range(1_000_000 - len(gc.get_objects()))]
records[-1].tensor = torch.empty(1 << 20, device="cuda")
start = time.perf_counter()
snaptrace.find_keepers()
print(time.perf_counter() - start)
"""


def rows(folder, options):
    command = rig.SIMGPU, rig.SNAPTRACE, "run", "-q", "-o", folder / "walk", rig.TORCH_PYTHON, "-c", OBJECTS
    seconds = median(float(rig.run(*command).stdout) for _ in range(min(options.repeats, 3)))
    yield Row("finding keepers among a million objects", seconds, "s", most=0.2)

    job = Contestant(env=as_run(folder / "job"))
    events = 2 * job.ask("steps 1500")["total"]
    job.seconds_to_exit()
    whatif = "taskset", "-c", 0, rig.SNAPTRACE, "whatif", folder / "job"
    settings = [word for size in range(20, 41) for word in ("--conf", f"max_split_size_mb:{size + 1}")]
    (one, _), (many, _) = in_turns(options.repeats, [*whatif, *settings[:2]], [*whatif, *settings])
    yield Row(
        "`whatif`, each scenario, per event", 1e9 * (median(many) - median(one)) / 20 / events, "ns", most=200
    )
