"""Runs many small PyTorch programs under one `snaptrace run`."""

import json
from dataclasses import dataclass
from pathlib import Path

import rig

FORK_EACH = Path(__file__).with_name("fork_each.py")


@dataclass
class Job:
    script: Path
    status: int
    trace: Path
    output: str
    peak: int  # these two are PyTorch's own figures
    peak_reserved: int

    def findings(self):
        return rig.snaptrace_json("diagnose", self.trace, status=None)["findings"]

    def tensors(self, *arguments):
        return rig.snaptrace_json("tensors", self.trace, *arguments)["tensors"]

    def text(self, command, *arguments):
        return " ".join(rig.run(rig.SNAPTRACE, command, self.trace, *arguments, status=None).stdout.split())


def run(folder, programs, imports=(), traced=True, python=rig.TORCH_PYTHON, settings=None):
    """`programs` has, by name: a path or source text, its environment, and then its arguments.

    `settings` are variables for the recorder, which reads them before the programs are forked.
    """
    jobs = []
    for name, (script, env, *arguments) in programs.items():
        if isinstance(script, str):
            (folder / f"{name}.py").write_text(script)
            script = folder / f"{name}.py"
        env = {"SIMGPU_DEVICES": "1"} | {key: str(value) for key, value in env.items()}
        jobs.append(
            {"script": str(script), "env": env, "argv": arguments, "out": str(folder / f"{name}.out")}
        )
    recorder = (rig.SNAPTRACE, "run", "-q", "-o", folder, "--") if traced else ()
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = *recorder, rig.SIMGPU, python, FORK_EACH, "jobs.json", *imports
    env = {"HF_HUB_OFFLINE": 1, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1} | (settings or {})
    children = json.loads(rig.run(*command, env=env, cwd=folder, timeout=800).stdout.splitlines()[-1])
    done = {}
    for name, job, child in zip(programs, jobs, children):
        output, peaks = Path(job["out"]).read_text(), folder / f"{name}.peaks"
        assert peaks.exists(), f"{name} ended with {child['status']}: {output}"
        trace = next(folder.glob(f"*.{child['pid']}.snaptrace"), None)
        done[name] = Job(
            Path(job["script"]), child["status"], trace, output, *map(int, peaks.read_text().split()[:2])
        )
    return done
