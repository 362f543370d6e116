"""Secrets reach no trace and nothing made from one, and --no-source leaves out keys and arguments."""

import pickle
import sys
import tarfile

import pytest
import rig
import tracefile
import xxhash

# Put together here, so that no scanner takes this file for a leak. Every secret has LEAK in it.
TOKEN = "hf_" + "LEAKmadeupmadeupmadeupmadeupmadeup"
ARGUMENTS = ["--hf_token", "LEAK1", "db=postgres://me:LEAK2@db/x", "--max_new_tokens", "64", "--user", "bob"]
MASKED = ["--hf_token", "***", "db=postgres://me:***@db/x", *ARGUMENTS[3:]]
SOURCE = f'PASSWORD = "LEAK3"\nkept = load("{TOKEN}")\n'
NAMING, WALK_BEGIN, KEEPER, PATH, WALK_END = 32, 48, 49, 50, 51


def contents(path):
    """All the bytes in a file or a folder, with packs and traces opened."""
    if path.is_dir():
        return b"".join(contents(child) for child in path.iterdir())
    if path.suffix == ".tar":
        with tarfile.open(path) as pack:
            pack.extractall(path.with_suffix(".unpacked"))
        return contents(path.with_suffix(".unpacked"))
    if path.suffix == ".snaptrace":
        return b"".join(message.SerializeToString() for _, message in tracefile.Trace(path).chunks)
    return path.read_bytes()


@pytest.fixture
def old(tmp_path):
    """A trace as a release that masked nothing stored it."""
    w = tracefile.Writer(
        command=[word.encode() for word in ["python", "serve.py", *ARGUMENTS]],
        environment=[{"key": b"PYTORCH_ALLOC_CONF", "value": TOKEN.encode()}],
    )
    w.source("/app/serve.py", SOURCE)
    w.definitions.facts.add(key=b"walk", value=b"complete")
    site = w.site(w.python("<module>", "/app/serve.py", 2), heap=w.heap("torch.cuda", parent=w.heap()))
    w.event(NAMING, 1, 0, w.string("snaptrace run --torch auto"))
    paths = [
        f'a["{TOKEN}"][2]',
        f'b["{("session of the user " + TOKEN)[:40]}..."]',
        'c["al\\"]ice"][987654321]',
    ]
    blocks = [w.allocate(site, 1 << 30) for _ in paths]
    w.event(tracefile.MARK, 1, 0, w.string('load["shard"]'))
    w.event(WALK_BEGIN, 1, 0, w.string("end"))
    for block, path in zip(blocks, paths):
        w.event(KEEPER, 1, block, w.string(f'{path}\tglobal\t/app/serve.py\t\t0\td["carol"]\t'))
        w.event(PATH, 1, block, w.string(path))
    w.event(WALK_END, 1, 0, w.string("complete"))
    w.string('trimmed["dave"]')  # its event has gone
    return w.write(tmp_path / "old.snaptrace")


def paths_in(trace):
    return sorted(
        t["kept_by"]["path"] for t in rig.snaptrace_json("tensors", trace, "--at", "end")["tensors"]
    )


def write(words, trace, output, *options):
    command = [rig.SYMBOLIZE] if words == "symbolize -o" else [rig.SNAPTRACE, words.split()[0]]
    done = rig.run(*command, trace, words.split()[1], output, *options, status=None)
    assert done.returncode in (0, 2), done.stderr
    return contents(output)


WRITERS = [
    ("pack -o", "job.tar"),
    ("view -o", "page.html"),
    ("export -o", "picture.svg"),
    ("export -o", "snapshot.pickle"),
    ("diagnose --bundle", "bundle"),
    ("symbolize -o", "copy.snaptrace"),
]


def test_the_recorder_stores_no_secret_and_hashes_the_file_as_it_is(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        f'import ctypes\nPASSWORD = "LEAK3"  # {TOKEN}\n'
        'ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(ctypes.c_void_p()), 1 << 20)\n'
    )
    rig.record(tmp_path, sys.executable, script, *ARGUMENTS, env={"CUBLAS_WORKSPACE_CONFIG": TOKEN})
    (path,) = rig.traces(tmp_path)
    assert b"LEAK" not in contents(path)
    assert tracefile.Trace(path).header.command[2:] == [word.encode() for word in MASKED]
    rig.run(rig.SYMBOLIZE, path)
    file = tracefile.Trace(path).files[bytes(script)]
    assert file.text.decode() == script.read_text().replace("LEAK3", "***").replace(TOKEN, "***")
    assert (file.hash, file.changed) == (xxhash.xxh64_intdigest(script.read_bytes()), False)


def test_source_that_is_embedded_later_is_masked(tmp_path):
    (script := tmp_path / "job.py").write_text(SOURCE)
    w = tracefile.Writer()
    w.allocate(w.site(w.python("<module>", str(script), 2)), 4096)
    rig.run(rig.SYMBOLIZE, path := w.write(tmp_path / "a.snaptrace"))
    assert tracefile.Trace(path).files[bytes(script)].text == b'PASSWORD = "***"\nkept = load("***")\n'
    assert "nothing to add" in rig.run(rig.SYMBOLIZE, path).stdout


@pytest.mark.parametrize(
    "words", ["info", "report --by keeper", "report --format json", "diagnose", "lines", "top", "track"]
)
def test_an_older_trace_is_masked_as_it_is_read(old, words):
    said = rig.run(rig.SNAPTRACE, *words.split(), old, status=None).stdout
    assert "serve.py" in said
    assert "LEAK" not in said


def test_only_the_secrets_of_an_older_trace_are_masked(old):
    assert rig.report(old)["command"] == ["python", "serve.py", *MASKED]
    assert paths_in(old) == ['a["***"][2]', 'b["session of the user ***..."]', 'c["al\\"]ice"][987654321]']


@pytest.mark.parametrize(("words", "name"), [*WRITERS, ("cut -o", "part.snaptrace")])
def test_what_is_made_of_an_older_trace_is_masked(old, words, name):
    before = old.read_bytes()
    written = write(words, old, old.with_name(name))
    assert b"***" in written
    assert b"LEAK" not in written
    assert old.read_bytes() == before


def test_symbolizing_masks_an_older_trace_in_place(old):
    rig.run(rig.SYMBOLIZE, old)
    assert b"LEAK" not in contents(old)
    rig.run(rig.SYMBOLIZE, old, "--no-source")
    assert b"carol" not in contents(old)


@pytest.mark.parametrize(("words", "name"), WRITERS)
def test_no_source_leaves_out_keys_and_arguments(old, words, name):
    written = write(words, old, old.with_name(name), "--no-source")
    assert b"serve.py" in written
    private = [b"LEAK", b"--user", b"session of", b"]ice", b"987654321", b"carol", b"dave", b"PASSWORD"]
    assert [text for text in private if text in written] == []


def test_a_trace_without_keys_keeps_its_names_and_marks(old):
    write("pack -o", old, pack := old.with_name("job.tar"), "--no-source")
    assert paths_in(pack) == ["a[*][2]", "b[*]", "c[*][*]"]
    assert rig.heap(rig.report(pack, "--at", 'load["shard"]'), "torch.cuda")["peak_bytes"] == 3 << 30


def test_the_source_in_a_pytorch_snapshot_is_masked(old, tmp_path):
    write("export -o", old, path := tmp_path / "dump.pickle")
    snapshot = pickle.loads(path.read_bytes()) | {"source_code": {"/app/serve.py": SOURCE}}
    path.write_bytes(pickle.dumps(snapshot))
    written = write("symbolize -o", path, tmp_path / "copy.snaptrace")
    assert b'kept = load("***")' in written
    assert b"LEAK" not in written
