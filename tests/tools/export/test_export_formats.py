"""Each format in its real consumer, on two ranks whose peaks are worked out here."""

import csv
import pickle
import random
import re
import resource
from xml.etree import ElementTree

import duckdb
import pytest
import rig
import tracefile
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
HOSTILE = b'=cmd|"</text><script>&;\n\x1b\xff\xef\xbf\xbe 7'


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, peaks = tmp_path_factory.mktemp("job"), []
    for rank in range(2):
        trace = tracefile.Writer(rank=rank, world_size=2, host=b"node%d" % rank, run_id=b"run")
        main = trace.python("main", "/src/train.py", 1)
        sites = [trace.site(trace.python(HOSTILE, "/src/train.py", 2 + n), main) for n in range(12)]
        chance, live, held, peak = random.Random(rank), [], 0, 0
        for _ in range(6000):
            if live and chance.random() < 0.5:
                address, size = live.pop(chance.randrange(len(live)))
                trace.free(address)
                held -= size
            else:
                size = chance.randrange(1, 1 << 30)
                live.append((trace.allocate(chance.choice(sites), size), size))
                held += size
            peak = max(peak, held)
        trace.event(tracefile.FAILURE, sites[0], tracefile.OUT_OF_MEMORY, 1 << 40)
        trace.event(tracefile.FINALIZE, 1)
        trace.write(folder / f"{rank}.snaptrace")
        peaks.append(peak)
    return folder, peaks


def export(job, name, *options):
    rig.run(rig.SNAPTRACE, "export", job[0], "-o", job[0] / name, *options)
    return job[0] / name


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_the_documented_query_finds_each_ranks_peak(job, suffix):
    (query,) = re.findall(
        r"```sql\n(.*?)```", (rig.ROOT / "docs/reference/exports.md").read_text(), re.DOTALL
    )
    path = export(job, f"events.{suffix}")
    rows = duckdb.sql(query.replace("events.csv", str(path))).fetchall()
    assert sorted(rows) == [(f"node{n}", n, "device", 0, peak, 1) for n, peak in enumerate(job[1])]


def test_cells_are_not_formulas(job):
    with export(job, "events.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 6002
    assert rows[0]["function"].startswith("'=cmd|\"</text>")


@pytest.mark.parametrize("most", [0, 50])
def test_perfetto_keeps_the_peak_and_the_instants(job, most):
    packets = perfetto.Trace.FromString(export(job, "t.pftrace", "--max-entries", most).read_bytes()).packet
    tracks = [p.track_descriptor for p in packets if p.HasField("track_descriptor")]
    events = [p.track_event for p in packets if p.HasField("track_event")]
    assert len({t.process.pid for t in tracks if t.HasField("process")}) == 2
    totals = [t for t in tracks if t.name == "device on GPU 0"]
    for track, peak in zip(totals, job[1], strict=True):
        values = [e.counter_value for e in events if e.track_uuid == track.uuid and e.type == e.TYPE_COUNTER]
        assert track.counter.unit == track.counter.UNIT_SIZE_BYTES
        assert max(values) == peak
        assert len(values) <= most if most else len(values) == 6001
    assert [e.name for e in events if e.type == e.TYPE_INSTANT] == ["oom", "python_shutdown"] * 2


def test_pprof_sums_a_rank_to_its_peak(job):
    path = export(job, "heap.pprof")
    top = rig.run("go", "tool", "pprof", "-top", "-lines", "-unit=B", "-tagfocus=rank=^1$", path).stdout
    assert re.search(rf"accounting for {job[1][1]}B.* of {sum(job[1])}B total", top), top
    assert "/src/train.py:1" in top


def test_a_flame_graph_has_each_ranks_peak(job):
    graph = rig.run("perl", FLAMEGRAPH, "--countname", "bytes", export(job, "peak.folded"))
    assert graph.stderr == ""
    for rank, peak in enumerate(job[1]):
        assert f"on node{rank} ({peak:,} bytes" in graph.stdout


def test_svg_renders_and_holds_only_text(job):
    path = export(job, "plot.svg")
    rig.run("rsvg-convert", path, "-o", path.with_suffix(".png"))
    elements = list(ElementTree.parse(path).iter())
    assert {e.tag.split("}")[1] for e in elements} == {"svg", "rect", "g", "path", "text", "circle"}
    text = " ".join(e.text or "" for e in elements)
    assert all(f"peak {peak / 2**30:.3g}" in text or f"peak {peak / 2**30:.2f}" in text for peak in job[1])
    assert "</text>" in text
    assert "changes merged" in text


def test_ranks_are_a_snapshots_devices(job):
    snapshot = pickle.loads(export(job, "s.pickle", "--at", "peak").read_bytes())
    held = [sum(s["allocated_size"] for s in snapshot["segments"] if s["device"] == n) for n in range(2)]
    assert (held, len(snapshot["device_traces"])) == (job[1], 2)


def test_a_failed_export_leaves_the_old_file(job, tmp_path):
    target = tmp_path / "events.csv"
    target.write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    result = rig.run(rig.SNAPTRACE, "export", job[0], "-o", target, "--force", status=1, preexec_fn=limit)
    assert "File too large" in result.stderr
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("events.csv", "old")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "x.bin"], "needs --format"),
        (["-o", "x.csv", "--at", "oom"], "not for csv"),
        (["-o", "x.svg", "--heap", "nothing"], "it has device on GPU 0"),
        (["-o", "x.snaptrace", "--format", "csv"], "a trace's name"),
    ],
)
def test_refusals_name_the_cause(job, tmp_path, options, message):
    assert message in rig.run(rig.SNAPTRACE, "export", job[0], *options, status=1, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_marks_and_regions_reach_perfetto_and_the_tables(tmp_path):
    mark, begin, end = tracefile.MARK, tracefile.REGION_BEGIN, tracefile.REGION_END
    trace = tracefile.Writer()
    trace.definitions.labels.add(id=1, name=trace.string("forward"))
    trace.event(begin, 1, value=1)
    trace.allocate(trace.site(), 512)
    trace.event(mark, 1, value=trace.string("step"))
    trace.event(end, 1, value=1)
    trace.write(tmp_path / "a.snaptrace")
    rows = duckdb.sql(f"SELECT kind, label FROM '{export([tmp_path], 'e.jsonl')}'").fetchall()
    assert rows == [("region_begin", "forward"), ("alloc", None), ("mark", "step"), ("region_end", "forward")]
    packets = perfetto.Trace.FromString(export([tmp_path], "t.pftrace").read_bytes()).packet
    events = [(perfetto.TrackEvent.Type.Name(p.track_event.type), p.track_event.name) for p in packets]
    named = [event for event in events if "SLICE" in event[0] or "INSTANT" in event[0]]
    assert named == [("TYPE_SLICE_BEGIN", "forward"), ("TYPE_INSTANT", "mark: step"), ("TYPE_SLICE_END", "")]
