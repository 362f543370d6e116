#!/usr/bin/env python3
"""Runs generated PyTorch programs with and without snaptrace, and compares their output, status and peaks.

    tests/torture/torture.py --seeds 0:300 --attaches 1000

It exits with 1 if any differ, and keeps each such program with both of its outputs.
"""

import argparse
import collections
import contextlib
import difflib
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import jobs
import rig
from generate import Program, generate

CORES = max(os.cpu_count(), 2)  # as many as fork_each.py runs at a time
BATCH = 100  # programs for each import of PyTorch; their traces are on disk together
SECONDS, SECONDS_PER_ATTACH = 180, 20  # after which a program counts as hung
CGROUP_SLACK = 512 << 20
SETTINGS = {"SIMGPU_DEVICES": 4, "SIMGPU_MEMORY": "2G", "OMP_NUM_THREADS": 1, "PYTHONHASHSEED": 0}
SETTINGS["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # the allocator's warnings have the time in them


@dataclass
class Run:
    """One execution of a program: alone, or with snaptrace in one of its modes."""

    program: Program
    mode: str
    folder: Path
    attaches: int = 0
    attached: int = 0
    refusals: int = 0
    cgroup: Path = None
    status: int = None
    faults: list = field(default_factory=list)

    @property
    def script(self):
        return self.folder.parent / "program.py"

    @property
    def traces(self):
        return self.folder / "traces"

    def environment(self):
        settings = {
            "TORTURE_FOLDER": self.folder,
            "TORTURE_MODE": self.mode,
            "TORTURE_PACKAGE": rig.PACKAGE,
            "TORTURE_SECONDS": SECONDS + SECONDS_PER_ATTACH * self.attaches,
            "TORTURE_CGROUP": self.cgroup or "",
            "PYTORCH_CUDA_ALLOC_CONF": self.program.allocator,
        }
        return {name: str(value) for name, value in settings.items()}

    def read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def output(self):
        """Without Triton's list of leaks, which has addresses, and comes of fork_each.py's gc.freeze()."""
        return self.read("output").partition("nanobind: leaked")[0].splitlines(keepends=True)


@contextlib.contextmanager
def memory_cgroup(limit):
    """A new cgroup inside our own, or None where the machine allows none."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in own:
        parent, setting = f"/sys/fs/cgroup/memory{own['memory']}", "memory.limit_in_bytes"
    else:
        parent, setting = f"/sys/fs/cgroup{own.get('', '/')}", "memory.max"
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(tempfile.mkdtemp(prefix="torture-", dir=parent))
            stack.callback(folder.rmdir)
            with open(folder / setting, "r+") as file:
                file.write(str(limit))
        except OSError:
            folder = None
        yield folder


@contextlib.contextmanager
def busy_machine():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(CORES)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def attach_repeatedly(run, launcher):
    """Attaches at random moments, and then lets the program end: half of the time, while still attached."""
    dice = random.Random(run.program.seed)
    while not (pid := run.read("pid")) and not launcher.done():
        time.sleep(0.02)
    try:
        while run.attached < run.attaches and pid and is_running(pid):
            time.sleep(dice.random() / 20)
            stays = run.attached + 1 == run.attaches and dice.random() < 0.5
            duration = "1h" if stays else dice.choice(["0", "0", "20ms", "100ms"])
            command = rig.SNAPTRACE, "attach", pid, "-q", "-o", run.traces, "--duration", duration
            with subprocess.Popen(
                command, stderr=subprocess.PIPE, text=True, env=rig.environment()
            ) as attach:
                said = attach.stderr.readline()
                if stays and "recording process" in said:
                    (run.folder / "go").touch()
                said += attach.stderr.read()
            if "came to a safe point" in said:  # rightly, as when the job spends that long in one memset
                run.refusals += 1
                continue
            run.attached += 1
            if attach.returncode != 0:
                run.faults.append(f"attach {run.attached} ended with {attach.returncode}: {said.strip()}")
                break
    finally:
        (run.folder / "go").touch()


def launch(mode, traces, *arguments, env):
    recorder = (rig.SNAPTRACE, "run", "-q", "-o", traces, "--") if mode == "run" else ()
    preload = {"LD_PRELOAD": rig.LIBRARY, "SNAPTRACE_OUTPUT": traces} if mode == "preload" else {}
    command = rig.SIMGPU, *recorder, rig.TORCH_PYTHON, *arguments
    return rig.run(*command, env=SETTINGS | preload | env, status=None, timeout=None)


def run_fresh(runs):
    (run,) = runs
    status = launch(run.mode, run.traces, run.script, env=run.environment()).returncode
    run.status = 128 - status if status < 0 else status  # `snaptrace run` may give a signal as a shell does


def run_forked(runs):
    """All from one import of PyTorch, which is under `snaptrace run` if they are."""
    with tempfile.TemporaryDirectory(dir=runs[0].folder.parents[1]) as scratch:
        listed = Path(scratch, "jobs.json")
        listed.write_text(json.dumps([{"script": str(run.script), "env": run.environment()} for run in runs]))
        done = launch(runs[0].mode, scratch, jobs.FORK_EACH, listed, env={})
        assert done.returncode == 0, f"the programs' parent ended with {done.returncode}: {done.stderr}"
        for run, child in zip(runs, json.loads(done.stdout.splitlines()[-1])):
            run.status = child["status"]
            for trace in Path(scratch).glob(f"*.{child['pid']}.snaptrace"):
                trace.rename(run.traces / trace.name)


def execute(runs, start):
    with ThreadPoolExecutor(1) as launching, ThreadPoolExecutor(CORES) as attaching:
        launcher = launching.submit(start, runs)
        list(
            attaching.map(lambda run: attach_repeatedly(run, launcher), [run for run in runs if run.attaches])
        )
        launcher.result()


def check_recording(run):
    """A recorder that records nothing harms nothing, so the traces must be right too."""
    pid, traces = run.read("pid"), rig.traces(run.traces)
    if run.mode in ("attach", "late"):
        if len(traces) < max(run.attached, run.mode == "late"):
            yield f"only {len(traces)} traces"
        return
    own = [trace for trace in traces if trace.name.endswith(f".{pid}.snaptrace")]
    if len(own) != 1:
        yield f"{len(own)} traces of the program"
        return
    heaps = [heap for heap in rig.report(own[0])["heaps"] if heap["name"] == "torch.cuda"]
    recorded = {str(heap["device"]): heap["peak_bytes"] for heap in heaps}
    for device, peak in json.loads(run.read("peaks")).items():
        if recorded.get(device) != peak:
            yield f"GPU {device} peaked at {peak}, and the trace says {recorded.get(device)}"
    # A search may be left out where memory is short.
    if not run.program.abrupt and not run.program.host_bytes:
        tensors = rig.snaptrace_json("tensors", own[0], "--at", "peak", "--device", "0")["tensors"]
        if not any((tensor["kept_by"] or {}).get("path") == "anchor" for tensor in tensors):
            yield "the trace lacks the keeper `anchor`"


def compare(alone, traced):
    if not alone.read("peaks"):
        traced.faults.append(f"the program fails alone, with {alone.status}: {alone.read('output')[-500:]}")
        return
    if traced.status != alone.status:
        traced.faults.append(f"exit status {traced.status}, and {alone.status} alone")
    changes = list(difflib.unified_diff(alone.output(), traced.output(), "alone", traced.mode, n=0))
    if changes:
        (traced.folder.parent / "output.diff").write_text("".join(changes))
        added = [line for line in changes[2:] if line.startswith("+")] or changes[3:]
        firsts = {
            re.match(r".?(always: )?\w*", line)[0]: line for line in reversed(added)
        }  # one for each scene
        shown = [line[:160].rstrip() for line in added if line in firsts.values()]
        traced.faults.append("\n    ".join([f"the output differs in {len(added)} lines:", *shown[:5]]))
    if not traced.faults:
        try:
            traced.faults += check_recording(traced) if traced.mode != "control" else []
        except AssertionError as error:
            traced.faults.append(f"the trace cannot be read: {error}")


def run_batch(programs, attaches, folder, control):
    pairs = []
    with contextlib.ExitStack() as cgroups:
        for program in programs:
            home = folder / str(program.seed)
            alone = Run(program, "alone", home / "alone")
            traced = Run(program, "control" if control else program.mode, home / "traced")
            traced.attaches = 0 if control else attaches.get(program.seed, 0)
            for run in alone, traced:
                run.traces.mkdir(parents=True)
                if not run.attaches:
                    (run.folder / "go").touch()
                if program.host_bytes:
                    run.cgroup = cgroups.enter_context(memory_cgroup(program.host_bytes + CGROUP_SLACK))
            alone.script.write_text(program.source)
            pairs.append((alone, traced))
        runs = sorted((run for pair in pairs for run in pair), key=lambda run: -run.attaches)
        for under_run in False, True:
            if forked := [run for run in runs if not run.program.fresh and (run.mode == "run") == under_run]:
                execute(forked, run_forked)
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(lambda run: execute([run], run_fresh), [run for run in runs if run.program.fresh]))
            list(pool.map(lambda pair: compare(*pair), pairs))
    return [traced for _, traced in pairs]


def torture(seeds, attaches, folder, control=False):
    """Yields each program's run with snaptrace. Only those with faults stay in `folder`."""
    programs = [generate(seed) for seed in seeds]
    targets = [program.seed for program in programs if program.mode == "attach"]
    shares = {seed: len(range(place, attaches, len(targets))) for place, seed in enumerate(targets)}
    for start in range(0, len(programs), BATCH):
        for run in run_batch(programs[start : start + BATCH], shares, folder, control):
            if not run.faults:
                shutil.rmtree(run.folder.parent)
            yield run


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=seed_range, nargs="+", default=[range(20)], metavar="N|FIRST:END")
    parser.add_argument("--attaches", type=int, default=20, help="in all, among the programs that take them")
    parser.add_argument("--busy", action="store_true", help="keep every core busy meanwhile")
    parser.add_argument("--control", action="store_true", help="run both copies alone, to test the programs")
    parser.add_argument("--keep", type=Path, help="where the folder of failing programs is made")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="torture-", dir=options.keep)).resolve()
    seeds, started, runs = sorted(set().union(*options.seeds)), time.monotonic(), []
    with busy_machine() if options.busy else contextlib.nullcontext():
        for run in torture(seeds, options.attaches, folder, options.control):
            runs.append(run)
            for fault in run.faults:
                print(f"seed {run.program.seed} ({run.mode}): {fault}", flush=True)
    modes = ", ".join(f"{n} {mode}" for mode, n in collections.Counter(run.mode for run in runs).items())
    print(
        f"{len(runs)} programs ({modes}) and {sum(run.attached for run in runs)} attaches in "
        f"{time.monotonic() - started:.0f} s; {sum(run.program.host_bytes > 0 for run in runs)} had a memory "
        f"limit, {sum(run.cgroup is not None for run in runs)} of them in a cgroup; "
        f"{sum(run.refusals for run in runs)} more attaches found no safe point"
    )
    if failed := [str(run.program.seed) for run in runs if run.faults]:
        sys.exit(f"{len(failed)} failed, and are in {folder}. To repeat them: --seeds {' '.join(failed)}")
    folder.rmdir()
    print("none failed")


if __name__ == "__main__":
    main()
