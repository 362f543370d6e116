"""`snaptrace attach`, on processes that these tests have started."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rig

BUSY = rig.BUILD / "tests/tools/busy"
TRAIN = """
import json, sys, threading, time, torch
model = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.AdamW(model.parameters())
history, cache = [], {"old": torch.empty(64 << 20, device="cuda")}
def step():
    out = model(torch.ones(1024, 1024, device="cuda"))  # makes
    out.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    history.append(out.detach())
step()
print("ready", flush=True)
for line in sys.stdin:
    for _ in range(int(line)): step()
    print(torch.cuda.memory_allocated(), flush=True)
"""
WITH_REAL_DRIVER = """
import ctypes, sys
debugger = ctypes.c_uint32.in_dll(ctypes.CDLL(sys.argv[1]), "cudbgApiClientRevision")
before = debugger.value
print("ready", flush=True)
sys.stdin.read()
print("unharmed" if debugger.value == before else "a debugger has announced itself")
"""


@contextlib.contextmanager
def job(*command, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = rig.environment(LD_LIBRARY_PATH=rig.SIMULATOR, **env)
    with subprocess.Popen([*map(str, command)], env=env, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def attached(process, folder):
    command = rig.SNAPTRACE, "attach", str(process.pid), "-o", folder
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as attach:
        try:
            assert "recording process" in (said := attach.stderr.readline()), said
            yield attach
        finally:
            attach.kill()


def briefly(process, folder, *more, **options):
    return rig.run(rig.SNAPTRACE, "attach", process.pid, "-o", folder, "--duration", *more or "0", **options)


def assert_unharmed(process):
    assert (*process.communicate(timeout=60), process.returncode) == ("unharmed\n", "", 0)


def test_a_leak_in_pytorch_gets_its_line_and_its_keeper(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    with job(rig.SIMGPU, rig.TORCH_PYTHON, tmp_path / "train.py") as process:

        def steps(count):
            print(count, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        with attached(process, tmp_path / "first") as attach:
            allocated = steps(30)
            attach.send_signal(signal.SIGINT)
            said = attach.communicate(timeout=120)[0]
        assert attach.returncode == 0
        assert rig.heap(rig.report(tmp_path / "first"), "torch.cuda")["end_bytes"] == allocated
        leak = rig.snaptrace_json("diagnose", tmp_path / "first", status=2)["findings"][0]
        assert leak["own"]["line"] == rig.line_of(tmp_path / "train.py", "# makes")
        assert leak["kept_by"][0]["path"] == "history[*]"
        assert '256.0 MiB 1x cache["old"]' in " ".join(said.split())

        allocated = steps(3)
        assert "34x history[*]" in " ".join(briefly(process, tmp_path / "second").stdout.split())
        assert rig.heap(rig.report(tmp_path / "second"), "torch.cuda")["end_bytes"] == allocated
        assert (*process.communicate(timeout=60), process.returncode) == ("", "", 0)
    assert [path.suffix for path in (tmp_path / "first").iterdir()] == [".snaptrace"]


def test_a_hundred_at_random_moments_harm_nothing(tmp_path):
    dice = random.Random(1)
    for number in range(10):
        with job(BUSY) as process:
            for _ in range(10):
                time.sleep(dice.random() / 50)
                briefly(process, tmp_path / str(number), "20ms", "-q")
            assert_unharmed(process)
    reports = rig.snaptrace_json("report", *tmp_path.iterdir(), "--all-runs")["processes"]
    assert len(reports) == 100 and all(report["complete"] for report in reports)
    assert sum(bool(report["heaps"]) for report in reports) > 90


def test_a_job_that_never_sleeps_keeps_its_registers_and_errno(tmp_path):
    with job(BUSY, "spin") as process:
        for _ in range(5):
            briefly(process, tmp_path, "0", "-q")
        process.terminate()
        assert_unharmed(process)


@pytest.mark.parametrize("found_by", ["PATH", "CUDA_HOME"])
def test_cuda_gdb_will_do_and_leaves_the_driver_alone(tmp_path, found_by):
    """Given the chance, it announces itself to NVIDIA's real driver, and goes on to suspend the GPU."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cuda-gdb").symlink_to(rig.CACHE / "cuda-gdb/bin/cuda-gdb")
    env = {"PATH": "/none", "CUDA_HOME": "/none"}
    env[found_by] = tmp_path / "bin" if found_by == "PATH" else tmp_path
    (driver,) = (rig.CACHE / "driver-13").rglob("libcuda.so.1")
    with job(sys.executable, "-c", WITH_REAL_DRIVER, driver) as process:
        briefly(process, tmp_path / "real", "0", "-q", env=env, timeout=60)
        assert_unharmed(process)
    with job(BUSY) as process:
        for _ in range(5):
            briefly(process, tmp_path / "busy", "20ms", "-q", env=env)
        assert_unharmed(process)
    reports = rig.snaptrace_json("report", tmp_path / "busy", "--all-runs")["processes"]
    assert len(reports) == 5 and any(report["heaps"] for report in reports)


def test_the_job_may_end_first(tmp_path):
    with job(BUSY) as process, attached(process, tmp_path) as attach:
        assert_unharmed(process)
        assert "the job has ended" in attach.communicate(timeout=60)[1]
    assert rig.report(tmp_path)["complete"]


def test_the_recording_ends_if_the_command_is_killed_and_its_folder_goes(tmp_path):
    with job(BUSY) as process:
        with attached(process, tmp_path):
            assert "at work already" in briefly(process, tmp_path, status=1).stderr
        rig.run("rm", "-r", *tmp_path.glob(".*"))
        rig.eventually(lambda: rig.report(tmp_path)["complete"])
        assert_unharmed(process)


def test_each_refusal_names_its_cause(tmp_path):
    def cause(process, **options):
        return briefly(process, tmp_path, status=1, **options).stderr

    with job(BUSY, LD_PRELOAD=rig.LIBRARY, SNAPTRACE_OUTPUT=tmp_path / "own") as process:
        assert f"snaptrace top {process.pid}" in cause(process)
        assert_unharmed(process)
    assert f"no running process {process.pid}" in cause(process)
    with job(BUSY) as process:
        assert "needs gdb" in cause(process, env={"PATH": tmp_path, "CUDA_HOME": tmp_path})
        thread = max(os.listdir(f"/proc/{process.pid}/task"), key=lambda task: task != str(process.pid))
        assert "is a thread" in rig.run(rig.SNAPTRACE, "attach", thread, status=1).stderr
        # From a user namespace of its own, not even root may debug a process outside it.
        unshared = rig.run(
            "unshare", "--map-root-user", rig.SNAPTRACE, "attach", process.pid, "-o", tmp_path, status=1
        )
        assert "ptrace" in unshared.stderr
        process.send_signal(signal.SIGSTOP)
        rig.eventually(lambda: "T (stopped)" in Path(f"/proc/{process.pid}/status").read_text())
        assert "kill -CONT" in cause(process)
        process.send_signal(signal.SIGCONT)
        assert_unharmed(process)
