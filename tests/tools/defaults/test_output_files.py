"""What the commands write is private, and takes the place of no file of the user's."""

import os
import pickle
import resource
import shutil
import subprocess
import tarfile

import pytest
import rig
import tracefile

NAMING, OP, OP_END = 32, 43, 47
EXPORTS = ["pickle", "pftrace", "pprof", "folded", "svg", "csv", "jsonl"]
WRITERS = [
    ("view", "html"),
    ("pack", "tar"),
    ("cut", "snaptrace"),
    ("symbolize", "snaptrace"),
    *[("export", suffix) for suffix in EXPORTS],
    *[("graph", suffix) for suffix in ["svg", "png", "pdf", "dot", "json"]],
    *[("track", suffix) for suffix in ["csv", "jsonl", "log"]],
]
ONE_OF_EACH = list(dict(WRITERS).items())


def make_trace(path, **header):
    w = tracefile.Writer(**header)
    site = w.site(w.python("step", "/app/train.py", 1), heap=w.heap("torch.cuda", parent=w.heap()))
    w.event(NAMING, 1, 0, w.string("snaptrace run --torch ops"))
    w.event(OP, 1, 0, w.string("aten::ones"))
    w.allocate(site, 1 << 20)
    w.event(OP_END, 1, 0, w.string(""))
    return w.write(path)


@pytest.fixture
def trace(tmp_path):
    return make_trace(tmp_path / "app.box.1.snaptrace", nonce=1)


def words(command, trace, output):
    return [*([rig.SYMBOLIZE] if command == "symbolize" else [rig.SNAPTRACE, command]), trace, "-o", output]


def write(command, trace, output, *options, **how):
    return rig.run(*words(command, trace, output), *options, umask=0, **how)


def users_file(path):
    """As another program writes that kind of file."""
    if path.suffix == ".tar":
        (folder := path.with_name("model")).mkdir()
        (folder / "weights.bin").write_bytes(b"weights")
        make_trace(folder / "run.snaptrace")
        with tarfile.open(path, "w") as archive:
            archive.add(folder, ".")
    elif path.suffix == ".pickle":
        path.write_bytes(pickle.dumps({"device_traces": [[]], "segments": []}, protocol=2))
    elif path.suffix in (".svg", ".png", ".pdf", ".dot"):
        rig.run("dot", "-T" + path.suffix[1:], "-o", path, input="digraph step { snaptrace -> b }")
    else:
        texts = {
            ".html": "<!doctype html>\n<title>snaptrace</title>\nmy notes\n",
            ".csv": "time,host,pid\n1,box,2\n",
            ".jsonl": '{"run_id":"a","time":"2025-01-01T00:00:00.000Z","loss":0.5}\n',
            ".json": '{"directed":true,"multigraph":true,"graph":{},"nodes":[]}\n',
            ".log": "2025-01-01T00:00:00.000Z GPU 0: 61 degrees\n",
        }
        path.write_text(texts.get(path.suffix, "main;train;step 5\n"))
    return path.read_bytes()


@pytest.mark.parametrize(("command", "suffix"), WRITERS)
def test_a_users_file_needs_force_and_our_own_does_not(trace, command, suffix):
    output = trace.with_name(f"out.{suffix}")
    before = users_file(output)
    assert "--force" in write(command, trace, output, status=1).stderr
    assert output.read_bytes() == before
    write(command, trace, output, "--force")
    assert output.read_bytes() != before
    assert output.stat().st_mode & 0o777 == 0o600
    write(command, make_trace(trace.with_name("next.snaptrace"), pid=2, nonce=2), output)


@pytest.mark.parametrize(("command", "suffix"), ONE_OF_EACH)
def test_the_refusal_comes_before_the_trace_is_read(tmp_path, command, suffix):
    (bad := tmp_path / "bad.snaptrace").write_bytes(
        tracefile.preamble() + tracefile.Writer().chunks()[0] + b"?" * 99
    )
    users_file(output := tmp_path / f"out.{suffix}")
    (line,) = write(command, bad, output, status=1).stderr.splitlines()
    assert "--force" in line


@pytest.mark.parametrize(("command", "suffix"), ONE_OF_EACH)
def test_links_are_followed_and_kept(trace, command, suffix):
    (link := trace.with_name(f"link.{suffix}")).symlink_to("target")
    write(command, trace, link)
    target = trace.with_name("target")
    assert target.stat().st_mode & 0o777 == 0o600
    target.write_text("")
    write(command, trace, link)
    assert link.is_symlink()
    assert target.stat().st_size > 0
    target.write_text("mine")
    write(command, trace, link, status=1)
    assert target.read_text() == "mine"


@pytest.mark.parametrize(("command", "suffix"), ONE_OF_EACH)
def test_pipes_devices_and_standard_output_are_written_to(trace, command, suffix):
    def named(stem):
        return trace.with_name(f"{stem}.{suffix}")

    write(command, trace, named("file"))
    size = named("file").stat().st_size
    os.mkfifo(named("pipe"))
    with (
        named("piped").open("wb") as piped,
        subprocess.Popen(["timeout", "60", "cat", named("pipe")], stdout=piped),
    ):
        write(command, trace, named("pipe"))
    assert named("pipe").is_fifo()
    assert named("piped").stat().st_size == size

    named("stdout").symlink_to("/dev/stdout")
    named("log").write_text("earlier\n")
    with named("log").open("ab") as log:
        subprocess.run(words(command, trace, named("stdout")), stdout=log, check=True)
    assert named("log").read_bytes().startswith(b"earlier\n")
    assert named("log").stat().st_size == len("earlier\n") + size

    named("full").symlink_to("/dev/full")
    assert "No space left" in write(command, trace, named("full"), status=1).stderr


@pytest.mark.parametrize(("command", "suffix"), [pair for pair in ONE_OF_EACH if pair[0] != "track"])
def test_a_failed_write_loses_nothing(trace, command, suffix):
    before = users_file(output := trace.with_name(f"out.{suffix}"))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    assert write(command, trace, output, "--force", preexec_fn=limit, status=None).returncode != 0
    assert output.read_bytes() == before


@pytest.mark.parametrize("command", ["cut", "symbolize"])
def test_another_processs_recording_needs_force(trace, command):
    before = (other := make_trace(trace.with_name("app.box.2.snaptrace"), pid=2, nonce=2)).read_bytes()
    assert "--force" in write(command, trace, other, status=1).stderr
    assert other.read_bytes() == before


def test_copies_in_a_folder_are_made_again(trace):
    for _ in range(2):
        write("symbolize", trace, f"{trace.parent}/copies/")
    assert [path.name for path in rig.traces(trace.parent / "copies")] == [trace.name]


def test_output_of_the_first_release_is_ours(trace):
    """Its snapshots had no allocator settings. Its other files begin as today's do."""
    output = trace.with_name("old.pickle")
    output.write_bytes(b"\x80\x02}(X\x0d\0\0\0device_tracesr\x01\0\0\0]r\x02\0\0\0]au.")
    write("export", trace, output)
    assert pickle.loads(output.read_bytes())["segments"]
    golden = sorted((rig.ROOT / "tests/golden/v1").glob("*.snaptrace"))[0]
    write("cut", trace, shutil.copy(golden, trace.with_name("part.snaptrace")))


def test_a_bundle_is_private(trace):
    rig.run(rig.SNAPTRACE, "diagnose", trace, "--bundle", bundle := trace.with_name("bundle"), umask=0)
    assert {path.stat().st_mode & 0o077 for path in [bundle, *bundle.iterdir()]} == {0}
