"""Native stacks against glibc's backtrace(), which unwinds with libgcc."""

import shutil

import pytest
import recording
import rig
import tracefile
from recording import PROGRAMS, record


@pytest.mark.parametrize(("scenario", "count"), [("random", 3000), ("signal", 3)])
def test_remembered_stacks_equal_a_full_unwind(tmp_path, scenario, count):
    output = record(tmp_path, PROGRAMS / "stacks", scenario).stdout
    expected = {size: callers for size, *callers in (map(int, line.split()) for line in output.splitlines())}
    trace = recording.only_trace(tmp_path)
    events = recording.allocations(trace)
    assert len(events) == len(expected) == count
    assert len({event.ref for event in events}) < count / 2 + 1, "most stacks should recur"
    for event in events:
        # Ours lie inside the call; the first differs, as it is the call of cudaMalloc, not of backtrace.
        ours = [frame.address for frame in recording.stack_of(trace, event)[1:]]
        assert len(ours) == len(expected[event.value])
        differences = [theirs - address for address, theirs in zip(ours, expected[event.value])]
        assert set(differences) <= {0, 1}
        assert differences.count(0) == (scenario == "signal")


def stacks(folder, *arguments, **options):
    record(folder, PROGRAMS / "stacks", *arguments, **options)
    trace = recording.only_trace(folder)
    return [recording.stack_of(trace, event) for event in recording.allocations(trace)]


def test_a_deep_stack_is_whole(tmp_path):
    (stack,) = stacks(tmp_path, "deep", 2000)
    assert len(stack) > 2000
    assert {frame.kind for frame in stack} == {tracefile.NATIVE}


def test_a_stack_past_the_limit_is_marked_as_cut(tmp_path):
    (stack,) = stacks(tmp_path, "deep", 3000)
    assert [frame.kind for frame in stack] == [tracefile.NATIVE] * 2048 + [tracefile.CUT]


def test_junk_frame_pointers_and_generated_code_end_a_stack(tmp_path):
    found = stacks(tmp_path, "junk")
    assert [[frame.kind for frame in stack[-2:]] for stack in found] == [
        [tracefile.NATIVE, tracefile.CUT]
    ] * 7


def test_a_fiber(tmp_path):
    record(tmp_path, PROGRAMS / "stacks", "fiber")
    (entry,) = rig.heap(rig.report(tmp_path), "device")["at_peak"]
    assert any("eight_bytes" in frame["function"] for frame in entry["frames"])


@pytest.mark.parametrize(("setting", "has_frames"), [("native", True), ("python", False), (" None\r", False)])
def test_the_stacks_setting(tmp_path, setting, has_frames):
    (stack,) = stacks(tmp_path, "deep", 3, env={"SNAPTRACE_STACKS": setting})
    assert bool(stack) == has_frames


def test_a_copy_of_libunwind_beside_the_library_comes_first(tmp_path):
    """The copy here is no libunwind at all, which also shows what happens without one."""
    library = shutil.copy(rig.LIBRARY, tmp_path)
    shutil.copy(PROGRAMS / "libforwarder_1.so", tmp_path / "libunwind-x86_64.so.8")
    (stack,) = stacks(tmp_path, "deep", 3, env={"LD_PRELOAD": library})
    assert [frame.kind for frame in stack] == [tracefile.NATIVE, tracefile.CUT]
    assert "could not be loaded" in rig.run(rig.SNAPTRACE, "report", tmp_path).stdout
