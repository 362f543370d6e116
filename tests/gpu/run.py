#!/usr/bin/env python3
"""Checks snaptrace against a real GPU's driver, runtime, libraries and frameworks, and prints a table."""

import argparse
import importlib
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from kit import CHECKS, Failed, Kit, NotRun

# In the order in which they matter, should time run out.
GROUPS = ["runtime", "driver", "nvml", "torch", "threads", "models", "frameworks", "libraries", "profilers"]
SECONDS = 540  # on hardware, which is paid for by the minute; the simulator gets twice as long


def parse_arguments():
    root = Path(__file__).resolve().parents[2]
    built = root if (root / "bin/snaptrace").exists() else root / "build"
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: %(prog)s --keep traces")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the table, the log, facts and traces")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the frameworks")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the checks whose name has this text")
    parser.add_argument("--simulator", action="store_true", help="run on the simulated GPU")
    parser.add_argument("--build", type=Path, default=built, metavar="DIR", help="a bundle or build folder")
    options = parser.parse_args()
    if not (options.build / "gpu/runtime-static").exists():
        parser.error(f"{options.build} has no programs for these checks; scripts/bundle makes them")
    return options


def describe(kit):
    try:
        machine = kit.machine
    except Failed as problem:
        sys.exit(f"snaptrace does not run here: {problem}")
    if not machine["devices"]:
        sys.exit(f"There is no GPU: {machine['cuda_problem']}. --simulator runs on the simulated one.")
    if machine["driver_version"] == "0.0.0" and not kit.simulated:
        sys.exit("This GPU is the simulated one. Leave simgpu out, and pass --simulator.")
    version = machine["cuda_version"]
    return (
        f"{'SIMULATOR, not hardware' if kit.simulated else 'Hardware'}: {machine['devices'][0]['name']}, "
        f"driver {machine['driver_version']}, CUDA {version // 1000}.{version % 1000 // 10}, "
        f"{os.confstr('CS_GNU_LIBC_VERSION')}, Linux {platform.release()}"
    )


def attempt(kit, function, arguments):
    try:
        detail = function(kit, *arguments)
        return ("FAIL", "; ".join([*kit.flaws, f"otherwise {detail}"])) if kit.flaws else ("pass", detail)
    except NotRun as reason:
        return "not run", str(reason)
    except Failed as problem:
        return "FAIL", str(problem)
    except Exception as error:  # One broken check must not cost the others their turn.
        kit.log.append(traceback.format_exc())
        return "FAIL", f"the check itself broke: {error!r}"


def main():
    options = parse_arguments()
    for group in GROUPS:
        importlib.import_module(f"check_{group}")
    checks = [entry for entry in CHECKS if options.only.lower() in entry[0].lower()]
    if not checks:
        sys.exit(f"No check has {options.only!r} in its name.")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)

    def show(line):
        print(line, flush=True)
        if options.keep:
            with (options.keep / "table.txt").open("a", errors="replace") as table:
                print(line, file=table)

    started = time.monotonic()
    width = max(len(name) for name, _, _ in checks)
    counts = Counter()
    with tempfile.TemporaryDirectory(prefix="snaptrace-gpu-") as scratch:
        kit = Kit(
            options.build.resolve(),
            options.python,
            options.simulator,
            Path(scratch),
            SECONDS * (1 + options.simulator),
        )
        show(describe(kit) + "\n")
        for name, function, arguments in checks:
            result, detail = attempt(kit, function, arguments)
            counts[result] += 1
            show(f"{result:7}  {name:{width}}  {detail}")
            stem = re.sub(r"\W+", "-", name.lower()).strip("-")
            kit.hand_over(options.keep, f"simulated-{stem}" if kit.simulated else stem)
    show(
        f"\n{counts['pass']} passed, {counts['FAIL']} failed, {counts['not run']} not run, "
        f"in {time.monotonic() - started:.0f} s on {'the SIMULATOR' if kit.simulated else 'hardware'}"
    )
    return 1 if counts["FAIL"] or not counts["pass"] else 0


if __name__ == "__main__":
    sys.exit(main())
