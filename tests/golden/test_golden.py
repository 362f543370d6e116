"""Traces as each format version stored them. They are never rewritten: every release must read them."""

import shutil
from pathlib import Path

import pytest
import rig

HERE = Path(__file__).parent
NAMES = ["v1/raw", "v1/symbolized", "v1/killed"]


def python_lines(entries):
    def outermost(entry):
        return [frame for frame in entry["frames"] if frame["kind"] == "python"][-1]

    return {outermost(entry)["source"]: entry["bytes"] for entry in entries}


def assert_whole(path):
    """The figures are worked out from program.py."""
    process = rig.report(path, "--at", "oom", "--by", "region")
    heap = rig.heap(process, "device")
    assert (process["rank"], process["lost_events"], process["complete"]) == (2, 0, "killed" not in path.name)
    totals = [heap[key] for key in ("peak_bytes", "live_bytes", "allocations", "frees", "failures")]
    assert totals == [3500, 3020, 7, 5, 1]
    loading = {"weights = allocate(3000)": 3000}
    assert python_lines(heap["at_peak"]) == loading | {"runtime.cudaFree(allocate(500))": 500}
    assert python_lines(heap["at_end"]) == loading | {"allocate(20)": 20}
    assert [(group["name"], group["bytes"]) for group in heap["at"]["groups"]] == [("load", 3000)]
    # This one replays the events instead of reading the checkpoint.
    assert rig.heap(rig.report(path, "--at", "step#3"), "device")["at"]["bytes"] == 3000


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_and_stays_so_when_symbolized(tmp_path, name):
    for file in HERE.glob(f"{name}.snaptrace*"):
        shutil.copy(file, tmp_path)
    (path,) = rig.traces(tmp_path)
    assert_whole(path)
    rig.run(rig.SYMBOLIZE, path)
    assert_whole(path)


def test_a_symbolized_trace_needs_no_binaries():
    (entry, _) = rig.heap(rig.report(HERE / "v1/symbolized.snaptrace"), "device")["at_peak"]
    assert {"ffi_call", "Py_BytesMain"} <= {frame["function"] for frame in entry["frames"]}


def test_a_killed_trace_finds_its_ring_through_a_link(tmp_path):
    (tmp_path / "latest-killed").symlink_to(HERE / "v1/killed.snaptrace")
    assert "every call that had returned" in rig.report(tmp_path / "latest-killed")["problem"]
