"""`snaptrace run` stands between a program and its caller without either noticing."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import rig
import tracefile

ALLOCATE = """
import ctypes, os, sys
cuda = ctypes.CDLL("libcuda.so.1")
handle = ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
assert cuda.cuCtxSetCurrent(handle) == 0
cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(int(sys.argv[1]) << 20))
if sys.argv[2:]:
    os.kill(os.getpid(), 9)
"""

# Prints the number of each signal that it gets, and ends after SIGTERM.
LISTEN = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while (number := signal.sigwaitinfo(signal.valid_signals()).si_signo) != signal.SIGTERM:
    print(number, flush=True)
raise SystemExit(7)
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("allocate.py").write_text(ALLOCATE)


def run(*words, **options):
    return rig.run(rig.SNAPTRACE, "run", *words, **options)


def run_on_gpu(*words, snaptrace=rig.SNAPTRACE, **options):
    return rig.run(
        rig.SIMGPU, snaptrace, "run", "-o", "a b/c", sys.executable, "allocate.py", *words, **options
    )


def listener(*launcher, **options):
    command = [*launcher, rig.SNAPTRACE, "run", sys.executable, "-c", LISTEN]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=rig.environment(), **options)
    assert process.stdout.readline() == "ready\n"
    return process


def test_it_symbolizes_and_sums_up_its_own_run_only():
    run_on_gpu(3)
    result = run_on_gpu(5)
    assert result.stdout == ""
    assert "5.00 MiB" in result.stderr and "3.00 MiB" not in result.stderr
    assert f"allocate.py:{rig.line_of('allocate.py', 'cuMemAlloc')}" in result.stderr
    traces = [tracefile.Trace(path) for path in rig.traces("a b/c")]
    assert len({trace.header.run_id for trace in traces}) == 2
    assert all(trace.symbols for trace in traces)


def test_a_killed_program_still_gets_its_summary():
    result = run_on_gpu(5, "die", status=-signal.SIGKILL)
    assert "5.00 MiB" in result.stderr and "did not end cleanly" in result.stderr
    assert list(Path("a b/c").iterdir()) == rig.traces("a b/c")
    assert rig.heap(rig.report("a b/c"), "device")["peak_bytes"] == 5 << 20


def test_an_install_path_with_spaces_and_colons(tmp_path):
    prefix = tmp_path / "my tools: $LIB"
    shutil.copytree(rig.LIBRARY.parent, prefix / "lib")
    (prefix / "bin").mkdir()
    snaptrace = shutil.copy(rig.SNAPTRACE, prefix / "bin")
    assert rig.run(snaptrace, "info", "--library").stdout == f"{prefix}/lib/libsnaptrace.so\n"
    assert "5.00 MiB" in run_on_gpu(5, snaptrace=snaptrace).stderr
    shutil.rmtree(prefix / "lib")
    assert "the recorder should be at" in rig.run(snaptrace, "run", "true", status=1).stderr


@pytest.mark.parametrize("dashes", [[], ["--"]])
def test_arguments_and_streams_pass_through(dashes):
    words = ["--help", "-o", "[a,b]", "", "--", "--top=1", "++"]
    script = "import json, sys; print(json.dumps([sys.stdin.read(), *sys.argv[1:]]))"
    result = run("-o", "[x,y]", *dashes, sys.executable, "-c", script, *words, input="typed")
    assert json.loads(result.stdout) == ["typed", *words]
    assert Path("[x,y]").is_dir()


def test_the_environment(tmp_path):
    result = run(
        "printenv", "LD_PRELOAD", "SNAPTRACE_OUTPUT", env={"LD_PRELOAD": "libm.so.6", "SNAPTRACE_OUTPUT": "o"}
    )
    assert result.stdout.split() == [f"{rig.LIBRARY.resolve()}:libm.so.6", str(tmp_path / "o")]


def test_inherited_signal_settings_and_descriptors_are_the_programs():
    def inherit():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    for probe in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        assert run(*probe, preexec_fn=inherit).stdout == rig.run(*probe, preexec_fn=inherit).stdout


@pytest.mark.parametrize("script, status", [("exit 3", 3), ("kill -TERM $$", -15), ("kill -PIPE $$", -13)])
def test_it_ends_as_the_program_did(script, status):
    assert "failed before any CUDA call" in run("sh", "-c", script, status=status).stderr


def test_a_program_that_cannot_start():
    assert "cannot run no-such-program: No such file" in run("no-such-program", status=127).stderr
    assert "Permission denied" in run("./allocate.py", status=126).stderr


def test_a_bad_folder_is_refused_before_the_program_starts():
    assert "cannot write traces to" in run("-o", "allocate.py/x", "touch", "ran", status=1).stderr
    assert not Path("ran").exists()


def test_signals_are_passed_on():
    process = listener()
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGQUIT):
        process.send_signal(number)
        assert int(process.stdout.readline()) == number
    process.terminate()
    assert process.wait(60) == 7


def test_ctrl_c_arrives_once():
    ours, theirs = pty.openpty()
    process = listener("setsid", "--ctty", stdin=theirs)
    # While it is stopped, a copy from `run` cannot merge with the terminal's own.
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    os.write(ours, b"\x03")
    assert int(process.stdout.readline()) == signal.SIGINT
    process.send_signal(signal.SIGCONT)
    process.terminate()
    assert str(int(signal.SIGINT)) not in process.stdout.read().split()
    assert process.wait(60) == 7


def test_killing_it_kills_the_program():
    process = listener()
    process.kill()
    assert process.communicate(timeout=60)[0] == ""


def test_an_empty_result_is_explained():
    assert "made no CUDA call" in run("true").stderr
    rig.run("cc", "-static", "-x", "c", "-", "-o", "static", input="int main(void) { return 0; }")
    assert "./static is statically linked" in run("./static").stderr


def test_info_shows_the_machine():
    ours = json.loads(rig.run(rig.SIMGPU, rig.SNAPTRACE, "info", "--format", "json").stdout)
    script = "import ctypes as c; n = c.c_size_t(); d = c.CDLL('libcuda.so.1'); d.cuInit(0)"
    script += "; d.cuDeviceTotalMem_v2(c.byref(n), 0); print(n.value)"
    assert ours["devices"][0]["capacity_bytes"] == int(
        rig.run(rig.SIMGPU, sys.executable, "-c", script).stdout
    )
    assert ours["driver_version"] and ours["devices"][0]["used_bytes"] is not None
    assert "host tensors only" in rig.run(rig.SNAPTRACE, "info", env={"CUDA_VISIBLE_DEVICES": ""}).stdout


def test_source_stays_out_however_the_setting_is_spelt(tmp_path):
    script = tmp_path / "private.py"
    script.write_text("import ctypes as c\nc.CDLL('libcudart.so.13').cudaMalloc(c.byref(c.c_void_p()), 5)\n")
    command = (rig.SNAPTRACE, "run", "-o", tmp_path, "--", rig.python("3.12"), script)
    assert "c_void_p" not in rig.run(rig.SIMGPU, *command, env={"SNAPTRACE_SOURCE": " Off"}).stderr
    script.unlink()
    (entry,) = rig.heap(rig.report(tmp_path), "device")["at_peak"]
    assert [frame["source"] for frame in entry["frames"] if frame["file"] == str(script)] == [""]
