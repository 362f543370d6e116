"""snaptrace.start() in a process that has no preload, against PyTorch's own figures."""

import sys

import pytest
import rig
import unrecorded
from unrecorded import TRAINING


def assert_exact(trace, figures):
    process = rig.report(trace)
    heap = rig.heap(process, "torch.cuda")
    assert [heap["end_bytes"], heap["reserved_at_end_bytes"]] == figures
    assert sum(heap["reserved_by_reason"].values()) == heap["reserved_at_peak_bytes"]
    assert process["complete"] and heap["requested_peak_bytes"]
    assert [text.split(":")[0] for text in process["warnings"]] == ["recording began late"]
    return process


def assert_leak(trace, script):
    leak = rig.snaptrace_json("diagnose", trace, status=2)["findings"][0]
    assert (leak["kind"], leak["own"]["line"]) == ("leak", rig.line_of(script, "# makes"))
    assert leak["kept_by"][0]["path"] == "history[*]"


@pytest.mark.parametrize("conf", ["", "expandable_segments:True"])
def test_twice_in_the_middle_of_training(tmp_path, conf):
    text = f"""import torch
{TRAINING}
done = []
for _ in range(2):
    for _ in range(5): step()
    snaptrace.start("traces")
    history.clear()
    torch.cuda.empty_cache()
    with snaptrace.region("training") as region:
        for _ in range(30): step()
    done.append([figures(), str(snaptrace.stop()), region.after, snaptrace.is_recording()])
print(json.dumps(done))
"""
    done = unrecorded.run(tmp_path, text, PYTORCH_CUDA_ALLOC_CONF=conf, SIMGPU_CONTEXT="300M")
    for figures, trace, after, recording in done:
        process = assert_exact(trace, figures)
        assert (after, recording) == (figures[0], False)
        assert abs(process["gpus"][0]["at_peak"]["context_bytes"] - (300 << 20)) < 1 << 20
        assert_leak(trace, tmp_path / "job.py")
        tensors = rig.snaptrace_json("tensors", trace, "--at", "end")["tensors"]
        (weight,) = [tensor for tensor in tensors if tensor["name"] == "0.weight"]
        assert (weight["category"], weight["own"]["file"]) == ("parameter", "<before recording>")
    assert len(rig.traces(tmp_path / "traces")) == 2


def test_before_pytorch_is_imported_and_with_no_stop(tmp_path):
    text = f"snaptrace.start()\nimport torch\n{TRAINING}\nfor _ in range(30): step()\nprint(figures())"
    figures = unrecorded.run(tmp_path, text)
    (trace,) = rig.traces(tmp_path)
    assert_exact(trace, figures)
    assert_leak(trace, tmp_path / "job.py")
    assert "made before" not in rig.run(rig.SNAPTRACE, "report", trace).stdout


def test_while_other_threads_allocate(tmp_path):
    text = """
import random, threading, torch
running, gate, kept = True, threading.Barrier(4), {}
def churn(name):
    dice = random.Random(name)
    while True:
        gate.wait()
        while running:
            kept[name, dice.randrange(200)] = torch.empty(dice.randrange(1, 1 << 20), device="cuda")
            if dice.random() < 0.01: torch.cuda.empty_cache()
        gate.wait()
torch.empty(1, device="cuda")
for name in range(3): threading.Thread(target=churn, args=(name,), daemon=True).start()
done = []
for _ in range(4):
    running = True
    gate.wait()
    snaptrace.start()
    running = False
    gate.wait()
    done.append([[torch.cuda.memory_allocated(), torch.cuda.memory_reserved()], str(snaptrace.stop())])
print(json.dumps(done))
"""
    for figures, trace in unrecorded.run(tmp_path, text):
        assert_exact(trace, figures)


def test_while_another_thread_sets_cuda_up(tmp_path):
    """Each child begins its recording a little later, so that some meet the allocator half made."""
    text = """
import os, threading, time, torch
snaptrace._library.control()  # which loads the recorder
statuses = []
for delay in range(-60, 20, 2):
    if not (child := os.fork()):
        starter = threading.Thread(target=lambda: time.sleep(max(delay, 0) / 4000) or snaptrace.start())
        starter.start(), time.sleep(max(-delay, 0) / 4000)
        torch.empty(1 << 20, device="cuda"), starter.join()
        os._exit(0)
    statuses.append(os.waitpid(child, 0)[1])
print(json.dumps(statuses))
"""
    assert unrecorded.run(tmp_path, text, SIMGPU_DEVICES=8) == [0] * 40


def test_a_trace_says_so_if_the_earlier_blocks_could_not_be_read(tmp_path):
    text = """
import torch
earlier, torch.cuda.memory._snapshot = torch.empty(9, device="cuda"), None
snaptrace.start()
later = torch.empty(9, device="cuda")
print(json.dumps(str(snaptrace.stop())))
"""
    done = rig.run(rig.SNAPTRACE, "report", unrecorded.run(tmp_path, text), status=None)
    assert "earlier blocks may be missing" in " ".join((done.stdout + done.stderr).split())


def test_a_snapshot_starts_a_recording_only_if_it_is_asked_to(tmp_path):
    text = f"""import torch
{TRAINING}
step()
with snaptrace.snapshot("quiet") as quiet, snaptrace.region("too"):
    snaptrace.mark("nothing")
loaded = "libsnaptrace" in open("/proc/self/maps").read()
with snaptrace.snapshot("asked", start=True) as asked:
    step()
print(json.dumps([quiet.path, loaded, str(asked.path), asked.after, figures(), snaptrace.is_recording()]))
"""
    quiet, loaded, path, after, figures, recording = unrecorded.run(tmp_path, text)
    assert (quiet, loaded, recording) == (None, False, False)
    assert after == figures[0] == rig.heap(rig.report(path), "torch.cuda")["end_bytes"]


def test_a_static_runtime_that_has_its_pointers_already(tmp_path):
    """The simulator's cuBLAS has one, as NVIDIA's does. A forked child records nothing."""
    text = """
import ctypes, os
create = lambda: ctypes.CDLL(None).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
create()
snaptrace.start()
create()
if os.fork() == 0:
    os._exit(create())
os.wait()
path = snaptrace.stop()
create()
print(json.dumps(str(path)))
"""
    trace = unrecorded.run(tmp_path, text, sys.executable)
    assert list(map(str, rig.traces(tmp_path))) == [trace]
    heap = rig.heap(rig.report(trace), "device")
    assert (heap["allocations"], heap["peak_bytes"]) == (1, 128 << 10)
    assert rig.snaptrace_json("diagnose", trace)["findings"] == []


def test_under_a_preload_the_recording_goes_on(tmp_path):
    text = """
import ctypes
take = lambda: ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(ctypes.c_void_p()), 100)
snaptrace.start("elsewhere")
take()
path = snaptrace.stop()
take()
print(json.dumps(str(path)))
"""
    process = rig.report(unrecorded.run(tmp_path, text, sys.executable, LD_PRELOAD=rig.LIBRARY))
    assert (rig.heap(process, "device")["peak_bytes"], process["warnings"]) == (200, [])


def test_a_folder_that_cannot_be_made(tmp_path):
    text = """
try:
    snaptrace.start("job.py/traces")
except OSError as error:
    said = str(error)
snaptrace.start("good")
print(json.dumps([said, snaptrace.stop().exists(), snaptrace.stop()]))
"""
    assert unrecorded.run(tmp_path, text, sys.executable) == [
        "snaptrace cannot write a trace in job.py/traces",
        True,
        None,
    ]
