"""snaptrace-symbolize replaces a trace only when nothing can be lost."""

import fcntl
import os
import resource
import signal
import struct
import time

import pytest
import rig
import tracefile
from symbolizing import Program, chain, symbolize


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("program"))


@pytest.fixture
def trace(program, tmp_path):
    return program.forge.write(tmp_path / "a.snaptrace")


def test_it_only_adds_and_a_second_run_touches_nothing(program, trace):
    recorded = tracefile.Trace(trace).chunks
    symbolize(trace)
    first, saved = trace.stat(), trace.read_bytes()
    header, _summary, *rest = tracefile.Trace(trace).chunks
    assert [header, *rest][: len(recorded)] == recorded
    assert first.st_mode & 0o777 == 0o600
    assert "nothing to add" in symbolize(trace).stdout
    assert (trace.stat().st_ino, trace.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)
    symbolize(trace, "-o", trace.with_name("copy"))
    assert trace.with_name("copy").read_bytes() == saved


@pytest.mark.parametrize("action", [signal.SIG_DFL, signal.SIG_IGN], ids=["killed", "full"])
def test_stopped_midway_it_leaves_the_trace_as_it_was(trace, action):
    recorded = trace.read_bytes()

    def limit():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(recorded) // 2,) * 2)

    result = symbolize(trace, preexec_fn=limit, status=-signal.SIGXFSZ if action == signal.SIG_DFL else 1)
    assert action == signal.SIG_DFL or "File too large" in result.stderr
    assert trace.read_bytes() == recorded
    assert os.listdir(trace.parent) == [trace.name]


def test_a_trace_being_written_is_only_copied(program, trace):
    recorded = program.forge.write(trace, end=None).read_bytes()
    with open(trace, "ab") as writer:
        fcntl.lockf(writer, fcntl.LOCK_EX)
        assert "still being written" in symbolize(trace, status=1).stderr
        assert "still being written" in symbolize(trace, "-o", trace.parent, status=1).stderr
        symbolize(trace, "-o", trace.with_name("copy"))
    assert trace.read_bytes() == recorded
    assert chain(trace.with_name("copy")) == program.expected
    assert b"still running" in tracefile.Trace(trace.with_name("copy")).end.problem


def test_a_damaged_trace_is_only_copied(program, trace):
    header, definitions, *rest = program.forge.chunks()
    # The good frame in this chunk is read before the bad one rejects it.
    frames = [{"id": 3, "module": 1, "address": program.forge.definitions.frames[0].address}, {"id": 9}]
    bad = tracefile.chunk(tracefile.DEFINITIONS, tracefile.pb.Definitions(frames=frames))
    damaged = tracefile.preamble() + b"".join([header, definitions, bad, *rest])
    trace.write_bytes(damaged)
    assert "-o writes a copy" in symbolize(trace, status=1).stderr
    copy = trace.with_name("copy")
    assert "corrupt" in symbolize(trace, "-o", copy).stderr
    assert trace.read_bytes() == damaged
    assert chain(copy) == program.expected
    assert "nothing to add" in symbolize(copy).stdout


def test_a_bad_trace_does_not_stop_the_others(program, tmp_path):
    good = [program.forge.write(tmp_path / f"{n}.snaptrace") for n in range(8)]
    (tmp_path / "3b.snaptrace").write_text("notes")
    assert "3b.snaptrace: not a snaptrace trace" in symbolize(tmp_path, "--all-runs", status=1).stderr
    assert [chain(path) for path in good] == [program.expected] * 8


def test_several_traces_are_copied_to_a_folder(program, trace, tmp_path):
    other = program.forge.write(tmp_path / "b.snaptrace")
    symbolize(trace, other, "-o", tmp_path / "out")
    assert [chain(path) for path in sorted((tmp_path / "out").iterdir())] == [program.expected] * 2
    assert chain(trace) == []
    clash = symbolize(trace, tmp_path / "out" / trace.name, "-o", tmp_path / "both", status=1)
    assert "two traces" in clash.stderr


def test_a_link_stays_a_link(program, trace):
    link = trace.with_name("latest")
    link.symlink_to(trace.name)
    symbolize(link)
    assert link.is_symlink()
    assert chain(trace) == program.expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--source-map", "/src"], "OLD=NEW"),
        (["--source-map", "/src=absent"], "absent: No such file"),
        (["--debug-dir", "absent"], "absent: No such file"),
        (["--debug-dir", "a.snaptrace"], "not a folder"),
        (["-o", "absent/out"], "cannot write absent/out: No such file"),
    ],
)
def test_a_bad_option_is_named(trace, arguments, cause):
    assert cause in symbolize(trace, *arguments, cwd=trace.parent, status=1).stderr


def test_a_killed_runs_ring_is_taken_in_and_then_removed(program, trace):
    program.forge.write(trace, end=None)
    header = struct.pack("<QQ48xQ", program.forge.header.nonce, 2, 1).ljust(4096, b"\0")
    ring = trace.with_name(trace.name + ".ring")
    ring.write_bytes(header + struct.pack("<IIQQQ32x", tracefile.ALLOCATE, 1, 5000, 0x7000, 4096))
    symbolize(trace, "-o", trace.with_name("copy"))
    assert ring.exists()
    assert "did not end cleanly" in symbolize(trace).stderr
    assert not ring.exists()
    assert [event.value for event in tracefile.Trace(trace).events] == [1024, 4096]
    assert trace.read_bytes() == trace.with_name("copy").read_bytes()


def test_another_hosts_job_may_be_running_though_no_lock_shows(tmp_path):
    for age, status in (0, 1), (3600, 0):
        w = tracefile.Writer(host=b"elsewhere", start_unix_micros=int((time.time() - age) * 1e6))
        w.allocate(w.site(), 1)
        before = w.write(tmp_path / "t.snaptrace", end=None).read_bytes()
        rig.run(rig.SYMBOLIZE, tmp_path, status=status)
        assert ((tmp_path / "t.snaptrace").read_bytes() == before) == (status == 1)
