"""What a generated program observes about itself, and how it keeps in step with the runner.

A program repeats the same round of scenes for as long as the runner attaches to it. Each distinct observation
is printed once, in sorted order at the end of its scene, so neither the number of rounds nor the order in
which threads ran shows in the output. The runner's settings are the TORTURE_ variables.
"""

import collections
import faulthandler
import gc
import importlib.util
import json
import os
import random
import resource
import signal
import sys
import tempfile
import threading
import warnings
from pathlib import Path

FOLDER = Path(os.environ["TORTURE_FOLDER"])
MODE = os.environ["TORTURE_MODE"]
PACKAGE = os.environ["TORTURE_PACKAGE"]  # not resolved, since the package finds the recorder from its path
TEMPORARY = os.path.join(tempfile.gettempdir(), "tmp")
SHARED_DEVICE = 3  # threads race on this one, so it has no fixed peak
THREAD_PREFIX = "job-"

calls = collections.Counter()  # of the methods that only the program itself should call
_observed, _printed = set(), set()
_peaks = collections.Counter()
_scene = "start"


def begin():
    os.chdir(FOLDER)
    with open("output", "a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(int(os.environ["TORTURE_SECONDS"]))
    warnings.filterwarnings("ignore", ".*is multi-threaded, use of fork")  # it has the pid
    for name in "torch", "torchvision", "transformers":
        say("loader of", name, type(getattr(importlib.util.find_spec(name), "loader", None)).__name__)
    Path("pid.partial").write_text(str(os.getpid()))
    os.rename("pid.partial", "pid")


def say(*words):
    _observed.add(" ".join(map(str, (f"{_scene}:", *words))))


def flush():
    for line in sorted(_observed - _printed):
        print(line, flush=True)
        _printed.add(line)


def check_interpreter():
    """Cheap enough for inner loops, where it sees a setting that is changed only for a moment."""
    strangers = [thread.name for thread in threading.enumerate() if not thread.name.startswith(THREAD_PREFIX)]
    say("collector", gc.isenabled(), gc.get_threshold(), "switch", sys.getswitchinterval(), strangers)


def _without_ours(entries, standard, is_ours):
    """snaptrace may add itself to a list of places to import from, but only after all the standard ones."""
    end = max(place for place, entry in enumerate(entries) if standard in entry) + 1
    return entries[:end] + [entry for entry in entries[end:] if not is_ours(entry)]


def _check_imports(torch):
    path = _without_ours(
        sys.path, "site-packages", lambda entry: os.path.realpath(entry) == os.path.realpath(PACKAGE)
    )
    say("path", [entry for entry in path if not entry.startswith(TEMPORARY)])  # PyTorch 2.5 adds one
    finders = [f"{it.__module__}.{getattr(it, '__name__', type(it).__name__)}" for it in sys.meta_path]
    say("finders", _without_ours(finders, "PathFinder", lambda name: "snaptrace" in name.lower()))
    say("loaders", type(torch.__loader__).__name__, type(torch.__spec__.loader).__name__)
    say("PYTHONPATH", os.environ.get("PYTHONPATH"))


def rounds():
    """The first round makes what lasts, such as cuBLAS's workspaces. All later ones are alike."""
    yield from range(5 if MODE == "control" else 2)
    while MODE == "attach" and not os.path.exists("go"):
        yield 2


def play(scene, **parameters):
    """Runs a scene, and prints what was new in it."""
    global _scene
    import torch

    _scene = f"{scene.__name__}({', '.join(map(repr, parameters.values()))})"
    if MODE == "control":  # a scene must not depend on when the collector happens to run
        _ballast = [[] for _ in range(random.randrange(8000))]
    result = scene(**parameters)
    gc.collect()  # so that the next scene's peak does not depend on when the collector last ran
    torch.cuda.empty_cache()
    for device in range(SHARED_DEVICE):
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        if allocated["peak"]:
            say("GPU", device, "peak", allocated["peak"], reserved["peak"], "left", allocated["current"])
            _peaks[device] = max(_peaks[device], allocated["peak"])
            torch.cuda.reset_peak_memory_stats(device)
    say("calls", sorted(calls.items()))
    calls.clear()
    _scene = "always"
    check_interpreter()
    _check_imports(torch)
    flush()
    return result


def use_snaptrace():
    """Begins or ends a late recording, or asks `snaptrace run` for keepers. Alone, it does nothing."""
    if MODE == "late" and PACKAGE not in sys.path:
        sys.path.append(PACKAGE)
    if MODE not in ("late", "run"):
        return
    import snaptrace

    if MODE == "run":
        snaptrace.find_keepers("asked")
    elif snaptrace.is_recording():
        snaptrace.stop()
    else:
        snaptrace.start(FOLDER / "traces")


def limit_memory(address_space):
    """From here on: that much more address space, and the runner's cgroup if it could make one."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + address_space, resource.RLIM_INFINITY))
    if cgroup := os.environ.get("TORTURE_CGROUP"):
        Path(cgroup, "cgroup.procs").write_text(str(os.getpid()))


def end():
    """Leaves PyTorch's own peaks, for the runner to compare with the trace's."""
    Path("peaks").write_text(json.dumps(_peaks))
