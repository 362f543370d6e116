"""A bad trace gets a message that names the cause, and what is readable is still reported."""

import json
import os

import pytest
import rig
import tracefile


@pytest.fixture(scope="module")
def chunks():
    """The last four before the End chunk each allocate one byte."""
    w = tracefile.Writer()
    for _ in range(4):
        w.allocate(w.site(), 1)
    return w.chunks(per_chunk=1)


def whole(chunks):
    return tracefile.preamble() + b"".join(chunks)


def flipped(data, index):
    return data[:index] + bytes([data[index] ^ 0x10]) + data[index + 1 :]


UNREADABLE = {
    "is empty": lambda c: b"",
    "not a snaptrace trace": lambda c: b"\x80\x04a pickle, perhaps",
    "version 2, newer": lambda c: tracefile.preamble(2) + b"".join(c),
    "text mode": lambda c: whole(c).replace(b"\r\n", b"\n"),
    "cut short, before its header": lambda c: whole(c)[:14],
    "cut short after byte 16": lambda c: whole(c)[:40],
    "checksum": lambda c: flipped(whole(c), 40),
    "no header": lambda c: whole(c[1:]),
}


@pytest.mark.parametrize("cause", UNREADABLE)
@pytest.mark.parametrize("command", ["report", "info"])
def test_an_unreadable_trace(tmp_path, chunks, cause, command):
    path = tmp_path / "t.snaptrace"
    path.write_bytes(UNREADABLE[cause](chunks))
    result = rig.run(rig.SNAPTRACE, command, path, "--format", "json", status=1)
    assert result.stderr.startswith(f"snaptrace: {path}: ") and cause in result.stderr.split(": ", 2)[2]
    assert result.stdout == ""


def test_paths_that_are_no_trace(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, cause in [("gone", "No such file"), ("pipe", "not a regular file"), (".", "no traces")]:
        assert cause in rig.run(rig.SNAPTRACE, "report", tmp_path / path, status=1).stderr


UNDEFINED = tracefile.pb.Events(kinds=b"\x01", time_deltas=[1], refs=[9], address_deltas=[1], values=[1])
DAMAGED = {
    "cut short after byte": lambda c: [*c[:-3], c[-3][:20]],
    "did not end cleanly": lambda c: c[:-3],
    "checksum": lambda c: [*c[:-3], flipped(c[-3], 20), *c[-2:]],
    "malformed": lambda c: [*c[:-3], tracefile.chunk(tracefile.EVENTS, b"\xff"), *c[-2:]],
    "never defined": lambda c: [*c[:-3], tracefile.chunk(tracefile.EVENTS, UNDEFINED), *c[-2:]],
    "does not decompress": lambda c: [*c[:-3], tracefile.frame(tracefile.DEFINITIONS, b"junk", 99), *c[-2:]],
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_trace_gives_what_precedes_the_damage(tmp_path, chunks, cause):
    path = tmp_path / "t.snaptrace"
    path.write_bytes(whole(DAMAGED[cause](chunks)))
    process = rig.report(path)
    assert not process["complete"] and cause in process["problem"]
    assert rig.heap(process, "device")["peak_bytes"] == 2
    assert f"! incomplete: {process['problem']}" in rig.run(rig.SNAPTRACE, "report", path).stdout


def test_no_cut_or_flipped_byte_passes_for_a_whole_trace(tmp_path, chunks):
    data = whole(chunks)
    for i in range(len(data)):
        (tmp_path / f"cut{i}.snaptrace").write_bytes(data[:i])
        (tmp_path / f"flip{i}.snaptrace").write_bytes(flipped(data, i))
    (tmp_path / "sound.snaptrace").write_bytes(data)
    result = rig.run(rig.SNAPTRACE, "report", tmp_path, "--all-runs", "--format", "json", status=1)
    report = json.loads(result.stdout)
    assert len(report["processes"]) + len(report["unreadable"]) == 2 * len(data) + 1
    assert [p["trace"] for p in report["processes"] if p["complete"]] == [str(tmp_path / "sound.snaptrace")]


def test_chunks_of_a_later_version_are_passed_over(tmp_path, chunks):
    (tmp_path / "t.snaptrace").write_bytes(whole([*chunks[:-3], tracefile.chunk(99, b"new"), *chunks[-3:]]))
    process = rig.report(tmp_path)
    assert process["complete"] and rig.heap(process, "device")["peak_bytes"] == 4
