"""How a hardware check runs a workload under snaptrace, and how it passes, fails or is not run."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
MIB = 1 << 20
# The driver takes memory in blocks of 2 MiB, and some more for page tables.
SLACK = 8 * MIB
NOT_RUN = 77
COMMAND_SECONDS = 120
LARGEST_KEPT = 2 * MIB
CHECKS = []


class Failed(Exception):
    pass


class NotRun(Exception):
    pass


def check(name, *arguments):
    """Registers a check. It gets the Kit and `arguments`, and returns what it measured."""

    def register(function):
        CHECKS.append((name, function, arguments))
        return function

    return register


def expect(condition, problem):
    if not condition:
        raise Failed(problem)


def same(what, traced, oracle, within=0):
    expect(abs(traced - oracle) <= within, f"{what}: the trace says {traced:,}, not {oracle:,}")


def mib(size):
    return f"{size / MIB:.1f} MiB"


def bytes_where(groups, wanted):
    """The bytes of those of a report's stacks that have a frame that is `wanted`."""
    return sum(group["bytes"] for group in groups if any(map(wanted, group["frames"])))


def last_words(result):
    lines = [line for line in result.stderr.splitlines() if line.strip()]
    own = [line for line in lines if not line.startswith("snaptrace:")]
    return (own or lines or [f"exit {result.returncode}"])[-1].strip()


def facts_of(result):
    """The JSON object that a workload printed. Libraries and nsys print around it."""
    lines = [line for line in result.stdout.splitlines() if '{"pid"' in line]
    expect(lines, "the workload printed no result")
    return json.JSONDecoder().raw_decode(lines[-1], lines[-1].index('{"pid"'))[0]


class Run:
    """A traced workload: the `facts` that it printed, and snaptrace's `report` on it."""

    def __init__(self, facts, report):
        self.facts = facts
        self.report = report

    def heap(self, name):
        """That heap of device 0, or of the host."""
        found = [heap for heap in self.report["heaps"] if heap["name"] == name and not heap["device"]]
        expect(found, f"the trace has no {name} heap")
        return found[0]


class Kit:
    def __init__(self, build, python, simulated, scratch, seconds):
        self.build = build
        self.python = python
        self.simulated = simulated
        self.scratch = scratch
        self.snaptrace = build / "bin/snaptrace"
        self.launcher = [build / "simulator/simgpu"] if simulated else []
        self.deadline = time.monotonic() + seconds
        self.log = []
        self.traces = []
        self.facts = []
        self.files = []  # to be kept beside the traces
        # These fail a check, but only once it has measured what it came for.
        self.flaws = []

    def execute(self, *command, env=None):
        seconds = min(COMMAND_SECONDS, self.deadline - time.monotonic())
        if seconds <= 0:
            raise NotRun("out of time")
        command = [str(word) for word in (*self.launcher, *command)]
        unwanted = ("SNAPTRACE_", "SIMGPU_", "PYTORCH_", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        # An image may have no bytecode, and then each workload would compile PyTorch again.
        bytecode = str(self.scratch / "bytecode")
        settings = {"KIT_SIMULATED": str(int(self.simulated)), "PYTHONPYCACHEPREFIX": bytecode, **(env or {})}
        self.log.append(f"$ {' '.join(command)}")
        # Files, not pipes: a daemon that the command leaves behind would hold a pipe open.
        out, err = self.scratch / "stdout", self.scratch / "stderr"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                command,
                env={**inherited, **settings},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        finally:
            status = process.poll()
            if status is None:
                os.killpg(process.pid, signal.SIGKILL)
        output, errors = out.read_text(errors="replace"), err.read_text(errors="replace")
        self.log += [output[-2000:], errors[-4000:]]
        if status is None and seconds < COMMAND_SECONDS:
            raise NotRun("out of time")
        expect(status is not None, f"still running after {COMMAND_SECONDS} s")
        return subprocess.CompletedProcess(command, status, output, errors)

    def snaptrace_json(self, *arguments, status=0):
        result = self.execute(self.snaptrace, *arguments, "--format", "json")
        expect(result.returncode == status, f"snaptrace {arguments[0]}: {last_words(result)}")
        return json.loads(result.stdout)

    def untraced(self, *command, env=None):
        result = self.execute(*command, env=env)
        if result.returncode == NOT_RUN:
            raise NotRun(last_words(result))
        if result.returncode != 0:
            raise NotRun(f"it fails without snaptrace: {last_words(result)}")
        self.facts.append(facts_of(result))
        return self.facts[-1]

    def trace(self, *command, env=None, under=(), may_be_incomplete=False):
        """Runs a workload under `snaptrace run`, itself started by the command `under`."""
        folder = self.scratch / f"traces-{len(self.log)}"
        result = self.execute(*under, self.snaptrace, "run", "--quiet", "-o", folder, "--", *command, env=env)
        return self.read_run(
            result, folder, (*under, *command), env, "problem" if may_be_incomplete else None
        )

    def trace_late(self, script, *arguments, env=None):
        """Runs a workload that begins its own recording, in the folder that is added to its arguments."""
        folder = self.scratch / f"traces-{len(self.log)}"
        result = self.execute(*script, *arguments, folder, env=env)
        if result.returncode == NOT_RUN:
            raise NotRun(last_words(result))
        # Threads free older blocks while the recording begins.
        return self.read_run(result, folder, (*script, "plain"), env, "unknown_frees")

    def read_run(self, result, folder, untraced_command, env, excused_flaw):
        if result.returncode != 0:
            self.traces += folder.glob("*.snaptrace")
            self.untraced(*untraced_command, env=env)
            raise Failed(f"it fails only with snaptrace, status {result.returncode}: {last_words(result)}")
        facts = facts_of(result)
        self.facts.append(facts)
        paths = list(folder.glob(f"*.{facts['pid']}.snaptrace"))
        expect(paths, "no trace was written")
        self.traces.append(paths[0])
        (report,) = self.snaptrace_json("report", paths[0], "--top", "0")["processes"]
        keys = [key for key in ("problem", "lost_events", "unknown_frees") if key != excused_flaw]
        self.flaws += [f"{key}: {report[key]}" for key in keys if report[key]]
        self.flaws += [text for text in report["warnings"] if "is a gap" in text or "inexact" in text]
        self.log += report["warnings"]
        return Run(facts, report)

    def script(self, name):
        return self.python, WORKLOADS / name

    @functools.cached_property
    def machine(self):
        return self.snaptrace_json("info")

    def runtime_program(self, linkage):
        """workloads/runtime.cu: "static" or "shared", with "-12" for CUDA 12's runtime in place of 13's."""
        if self.simulated and linkage == "static-12":
            raise NotRun("NVIDIA's static runtime needs a real driver")
        return (
            self.build
            / "gpu"
            / f"runtime-{'simulated' if self.simulated and linkage == 'static' else linkage}"
        )

    def trace_runtime(self, linkage, scenario, under=()):
        env = {}
        if linkage.startswith("shared"):
            folders = [os.environ.get("LD_LIBRARY_PATH"), str(self.build / "gpu")]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return self.trace(self.runtime_program(linkage), scenario, env=env, under=under)

    def hand_over(self, folder, stem):
        """Forgets the latest check's log, facts and files, having put them in `folder` if there is one."""
        if folder:
            with (folder / "log.txt").open("a", errors="replace") as log:
                log.write("\n".join([f"== {stem}", *filter(None, self.log), "", ""]))
            with (folder / "facts.jsonl").open("a") as lines:
                lines.writelines(json.dumps({"check": stem, **facts}) + "\n" for facts in self.facts)
            for path in self.files:
                shutil.copy(path, folder / f"{stem}{''.join(path.suffixes)}")
            for number, path in enumerate(self.traces, 1):
                if path.stat().st_size <= LARGEST_KEPT:
                    shutil.copy(path, folder / f"{stem}{f'-{number}' if number > 1 else ''}.snaptrace")
        for used in self.scratch.glob("traces-*"):
            shutil.rmtree(used, ignore_errors=True)
        self.log, self.traces, self.facts, self.files, self.flaws = [], [], [], [], []
