"""Source text is embedded when it is the text that ran, and flagged when it may not be."""

import os
import shutil

import pytest
import rig
import tracefile
from symbolizing import HERE, Forge, Program, chain, file_hash, make_newer, record_of, symbolize, warnings

SCRIPT = b"import torch\nx = torch.ones(3)\ny = x + 1\n"
LIBRARY = "venv/site-packages/nn.py"


def python_trace(folder, name="train.py", content=SCRIPT, hashed=True, withheld=False, **fields):
    """A trace whose one frame is at line 2 of a script, which it names by a relative path."""
    script = folder / name
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(content)
    forge = Forge(folder)
    forge.allocate(forge.site(forge.python("f", name, 2)), 1024)
    if hashed:
        forge.files.append(tracefile.pb.File(path=name.encode(), hash=file_hash(script), **fields))
    if withheld:
        forge.definitions.facts.add(key=b"source", value=b"0")
    return forge.write(folder / "t.snaptrace"), script


def reported_source(trace):
    return rig.heap(rig.report(trace), "device")["at_peak"][0]["frames"][0].get("source") or ""


def test_the_trace_reads_the_same_with_the_originals_deleted(tmp_path):
    program = Program(tmp_path)
    in_passing = rig.report(program.trace)
    assert reported_source(program.trace).strip() == "probe();  // innermost"
    symbolize(program.trace)
    assert record_of(program.trace, program.source).text == program.source.read_bytes()
    saved = program.trace.read_bytes()
    program.delete()
    assert rig.report(program.trace)["heaps"] == in_passing["heaps"]
    assert symbolize(program.trace).stderr == ""
    assert program.trace.read_bytes() == saved


ENCODINGS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "latin-1": lambda text: text.replace(b"twice", b"d\xe9j\xe0").replace(
        b"torch\n", b"torch  # \xe9\x85\x0c\n"
    ),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_files_as_people_save_them(tmp_path, encoding):
    encode = ENCODINGS[encoding]
    program = Program(
        tmp_path / "mes données", name="modèle 2.cpp", text=encode((HERE / "inlined.cpp").read_bytes())
    )
    trace, _ = python_trace(tmp_path / "à part", LIBRARY, encode(SCRIPT))
    symbolize(program.trace, trace)
    program.delete()
    assert chain(program.trace) == program.expected
    assert reported_source(program.trace).strip() == "probe();  // innermost"
    assert [(line.number, line.text) for line in record_of(trace, LIBRARY).lines] == [
        (2, b"x = torch.ones(3)")
    ]
    assert not record_of(trace, LIBRARY).HasField("text")


def test_a_library_header_is_embedded_as_the_lines_named(tmp_path):
    text = (HERE / "inlined.cpp").read_bytes()
    program = Program(tmp_path, name="site-packages/app.cpp", text=text)
    symbolize(program.trace)
    record = record_of(program.trace, program.source)
    numbers = [*program.lines, rig.line_of(program.source, "// in main")]
    assert {line.number: line.text for line in record.lines} == {n: text.splitlines()[n - 1] for n in numbers}
    assert not record.HasField("text")


def test_a_source_newer_than_its_binary_is_flagged_until_an_older_copy_is_found(tmp_path):
    program = Program(tmp_path)
    original = program.source.read_bytes()
    shutil.copytree(tmp_path / "src", tmp_path / "kept")
    program.source.write_bytes(b"// edited\n" + original)
    assert "1 changed since the run" in symbolize(program.trace).stdout
    assert record_of(program.trace, program.source).changed
    symbolize(program.trace, "--source-map", f"{tmp_path}/src/={tmp_path}/kept")
    record = record_of(program.trace, program.source)
    assert (record.changed, record.text) == (False, original)


def test_a_source_map_fills_in_what_was_missing_even_without_the_binary(tmp_path):
    program = Program(tmp_path)
    (tmp_path / "src").rename(tmp_path / "moved")
    assert "--source-map" in symbolize(program.trace).stderr
    program.binary.unlink()
    symbolize(program.trace, "--source-map", f"{tmp_path}/sr={tmp_path}/moved")
    assert record_of(program.trace, program.source) is None
    symbolize(program.trace, "--source-map", f"{tmp_path}/src=~/moved", env={"HOME": tmp_path})
    assert record_of(program.trace, program.source).text == (tmp_path / "moved/app.cpp").read_bytes()
    assert chain(program.trace) == program.expected
    assert warnings(program.trace) == []


def test_relative_paths_in_dwarf_start_where_the_program_ran(tmp_path):
    program = Program(tmp_path, f"-ffile-prefix-map={tmp_path}=.")
    symbolize(program.trace)
    assert record_of(program.trace, "src/app.cpp").text == program.source.read_bytes()


@pytest.mark.parametrize("name", ["train.py", LIBRARY])
def test_an_edited_python_file_is_flagged_and_not_used(tmp_path, name):
    trace, script = python_trace(tmp_path / "run", name)
    shutil.copytree(tmp_path / "run", tmp_path / "kept")
    script.write_bytes(b"# edited\n" + SCRIPT)
    symbolize(trace)
    record = record_of(trace, name)
    assert (record.changed, record.text, list(record.lines)) == (True, b"", [])
    symbolize(trace, "--source-map", f"{tmp_path}/run={tmp_path}/kept")
    assert not record_of(trace, name).changed
    assert reported_source(trace) == "x = torch.ones(3)"


def test_the_recorded_text_outlives_an_edit(tmp_path):
    trace, script = python_trace(tmp_path, text=SCRIPT)
    script.write_bytes(b"# edited\n" + SCRIPT)
    symbolize(trace)
    record = record_of(trace, "train.py")
    assert (record.changed, record.text) == (True, SCRIPT)
    assert reported_source(trace) == "x = torch.ones(3)"


def test_the_recorders_flag_stays(tmp_path):
    trace, _ = python_trace(tmp_path, changed=True)
    symbolize(trace)
    record = record_of(trace, "train.py")
    assert (record.changed, record.text) == (True, SCRIPT)


def test_an_edit_after_symbolizing_changes_nothing(tmp_path):
    trace, script = python_trace(tmp_path)
    symbolize(trace)
    saved = trace.read_bytes()
    script.write_text("pass\n")
    make_newer(script)
    symbolize(trace)
    assert trace.read_bytes() == saved


def test_no_source_keeps_only_hashes(tmp_path):
    trace, script = python_trace(tmp_path, text=SCRIPT)
    program = Program(tmp_path)
    symbolize(trace, program.trace)
    symbolize("--no-source", trace, program.trace)
    for path in (trace, program.trace):
        assert [(f.text, list(f.lines)) for f in tracefile.Trace(path).messages(tracefile.FILE)] == [
            (b"", [])
        ]
    assert record_of(trace, "train.py").hash == file_hash(script)
    assert chain(program.trace) == program.expected
    assert "nothing to add" in symbolize("--no-source", trace).stdout


def test_source_withheld_at_recording_is_embedded_only_on_request(tmp_path):
    trace, _ = python_trace(tmp_path, withheld=True)
    assert reported_source(trace) == ""
    symbolize(trace)
    assert reported_source(trace) == "x = torch.ones(3)"


def test_a_report_reads_a_file_only_if_its_hash_matches(tmp_path):
    assert reported_source(python_trace(tmp_path)[0]) == "x = torch.ones(3)"
    trace, _ = python_trace(tmp_path, hashed=False)
    assert reported_source(trace) == ""
    symbolize(trace)
    assert reported_source(trace) == "x = torch.ones(3)"


def test_a_report_does_not_take_a_binary_on_trust(tmp_path):
    program = Program(tmp_path, "-Wl,--build-id=none")
    program.record(hashed=False)
    assert "reserve" not in str(rig.report(program.trace)["heaps"])


def test_a_trace_cannot_draw_in_a_file_that_is_not_source(tmp_path):
    trace, _ = python_trace(tmp_path, ".ssh/id_rsa", hashed=False)
    symbolize(trace)
    assert tracefile.Trace(trace).files == {}


def test_only_regular_files_of_bounded_size_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "folder.py").mkdir()
    (tmp_path / "zero.py").symlink_to("/dev/zero")
    (tmp_path / "environ.py").symlink_to("/proc/self/environ")
    (tmp_path / "loop.py").symlink_to("loop.py")
    with open(tmp_path / "huge.py", "wb") as huge:
        huge.truncate(65 << 30)
    paths = sorted(tmp_path.iterdir())
    forge = Forge(tmp_path)
    for path in paths:
        forge.python("f", bytes(path), 1)
        forge.address(path, b"\x01" * 20, 0x1000)
    trace = forge.write(tmp_path / "t.snaptrace")
    complaints = symbolize(trace).stderr
    (tmp_path / "huge.py").unlink()
    assert tracefile.Trace(trace).files == {}
    assert len(warnings(trace)) == len(paths)
    for name, cause in [
        ("pipe", "not a regular file"),
        ("zero", "not a regular file"),
        ("huge", "larger than"),
    ]:
        assert f"{name}.py: no functions or lines, because it is {cause}" in complaints
