"""Which of a folder's traces a command takes, and what it says of a mistyped command line."""

import json
import re
import tarfile

import pytest
import rig
import tracefile


def write_all(folder, processes):
    """Each is (run id, rank, job id, world size). Their pids count from 1, in order of starting."""
    for pid, (run, rank, job, world) in enumerate(processes, 1):
        header = {"run_id": run.encode(), "rank": rank, "job_id": job.encode(), "world_size": world}
        tracefile.Writer(pid=pid, start_unix_micros=pid, **header).write(folder / f"{100 - pid}.snaptrace")


def taken(*arguments, **options):
    result = rig.run(rig.SNAPTRACE, "report", *arguments, "--format", "json", **options)
    return [p["pid"] for p in json.loads(result.stdout)["processes"]], result.stderr


def plain(run):
    return (run, None, "", None)


@pytest.mark.parametrize(
    "processes, expected",
    [
        ([plain("a"), plain("a")], [1, 2]),
        ([plain("a"), plain("b"), plain("b"), plain("a")], [2, 3]),
        ([plain(""), plain("")], [2]),
        ([("a", 1, "", 2), ("b", 0, "", 2)], [2, 1]),
        ([("a", 0, "", 2), ("b", 1, "", 2), ("c", 0, "", 2), ("d", 1, "", 2)], [3, 4]),
        ([("a", 0, "old", 2), ("b", 1, "new", 2)], [2]),
        ([("a", 3, "", 4), ("b", 0, "", 2)], [2]),
        ([plain("a"), ("b", 0, "", None), ("c", 1, "", None)], [2, 3]),
        ([plain("a"), ("a", 0, "j", 2), ("a", 0, "j", 2), ("b", 1, "j", 2)], [1, 2, 3, 4]),
    ],
)
def test_the_newest_run_is_taken(tmp_path, processes, expected):
    write_all(tmp_path, processes)
    pids, said = taken(tmp_path)
    assert pids == expected
    assert ("--all-runs" in said) == (len(expected) < len(processes))
    pids, said = taken(tmp_path, "--all-runs")
    assert (len(pids), said) == (len(processes), "")


def test_a_command_without_all_runs_does_not_offer_it(tmp_path):
    write_all(tmp_path, [("a", 0, "", 1), ("b", 0, "", 1)])
    said = rig.run(rig.SNAPTRACE, "ranks", tmp_path).stderr
    assert "holds 2 runs" in said and "--all-runs" not in said


def test_an_excerpt_counts_only_without_its_original(tmp_path):
    w = tracefile.Writer(run_id=b"a", nonce=5)
    w.allocate(w.site(), 1)
    whole = w.write(tmp_path / "whole.snaptrace")
    rig.run(rig.SNAPTRACE, "cut", tmp_path, "-o", tmp_path / "part.snaptrace")
    assert rig.report(tmp_path)["trace"] == str(whole)
    whole.unlink()
    assert rig.report(tmp_path)["trace"] == str(tmp_path / "part.snaptrace")


@pytest.mark.parametrize("command", ["report", "lines", "tensors"])
@pytest.mark.parametrize(("moment", "said"), [("oom", "never ran out of memory"), ("saved", "has no marks")])
def test_a_moment_is_an_error_only_if_every_trace_lacks_it(tmp_path, command, moment, said):
    for name in "has", "lacks":
        w = tracefile.Writer(run_id=b"a")
        w.allocate(w.site(), 1)
        if name == "has":
            w.event(tracefile.MARK, 1, 0, w.string("saved"))
            w.event(tracefile.FAILURE, w.site(), tracefile.OUT_OF_MEMORY, 9)
        w.write(tmp_path / f"{name}.snaptrace")
    assert rig.snaptrace_json(command, tmp_path, "--at", moment)["unreadable"] == []
    result = rig.run(rig.SNAPTRACE, command, tmp_path / "lacks.snaptrace", "--at", moment, status=1)
    assert said in result.stderr and "0 B at" not in result.stdout


def test_named_files_are_all_taken_once_and_the_default_is_here(tmp_path):
    write_all(tmp_path, [plain("a"), plain("b")])
    assert taken("99.snaptrace", "98.snaptrace", "./99.snaptrace", cwd=tmp_path)[0] == [1, 2]
    assert taken(cwd=tmp_path)[0] == [2]


def test_one_bad_trace_does_not_spoil_the_rest(tmp_path):
    write_all(tmp_path, [("a", rank, "", 40) for rank in range(40)])
    (tmp_path / "90.snaptrace").write_bytes(b"")
    pids, said = taken(tmp_path, status=1)
    assert pids == [pid for pid in range(1, 41) if pid != 10]
    assert said == f"snaptrace: {tmp_path}/90.snaptrace: the file is empty\n"
    (bad,) = rig.snaptrace_json("report", tmp_path, status=1)["unreadable"]
    assert bad["trace"] == f"{tmp_path}/90.snaptrace" and bad["message"] in said


@pytest.mark.parametrize(
    "words, message",
    [
        ("reprot", "did you mean 'report'?"),
        ("report --al-frames", "did you mean '--all-frames'?"),
        ("run --ouput=x true", "did you mean '--output'?"),
        ("report --by lines", "did you mean 'line'?"),
        ("report --top=-1", "--top: '-1' is not"),
        ("report --top", "--top"),
        ("report --hep x", "did you mean '--heap'?"),
        ("report --max-depth 2", "needs --by module"),
        ("diagnose --no-source", "needs --bundle"),
        ("view --detail 4,000,000", "give a number from"),
        ("run", "needs a program"),
    ],
)
def test_usage_errors(words, message):
    result = rig.run(rig.SNAPTRACE, *words.split(), status=1)
    assert result.stderr.startswith("snaptrace: ") and message in result.stderr and not result.stdout


def test_the_version():
    assert re.fullmatch(r"snaptrace \d+\.\d+\.\d+\n", rig.run(rig.SNAPTRACE, "--version").stdout)


def test_a_closed_stderr_spoils_no_output(tmp_path):
    w = tracefile.Writer()
    w.allocate(w.site(), 1)
    trace = w.write(tmp_path / "t.snaptrace")
    rig.run("sh", "-c", '"$0" view "$1" -o page.html 2>&-', rig.SNAPTRACE, trace, cwd=tmp_path)
    assert (tmp_path / "page.html").read_text().endswith("</html>\n")


@pytest.mark.parametrize("folders", [("node0", "node1", "node2"), (".", ".", ".")])
def test_a_tar_gives_all_traces_of_one_name(tmp_path, folders):
    with tarfile.open(tmp_path / "job.tar", "w") as tar:
        for rank, folder in enumerate(folders):
            trace = tracefile.Writer(pid=rank + 1, rank=rank, world_size=3).write(tmp_path / "trace")
            tar.add(trace, f"{folder}/python.snaptrace")
    assert taken(tmp_path / "job.tar") == ([1, 2, 3], "")
