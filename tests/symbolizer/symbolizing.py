"""Builds small programs, makes traces of their stacks without the recorder, and reads the results."""

import os
import re
import shutil
import time
from pathlib import Path

import rig
import tracefile
import xxhash

HERE = Path(__file__).parent
FUNCTIONS = ["model::Layer<long>::reserve(long)", "model::build(int)", "model::train(int)"]
MARKERS = ["// innermost", "// middle", "// outermost"]


def build_id(binary):
    found = re.search(r"Build ID: (\w+)", rig.run("readelf", "-n", binary).stdout)
    return bytes.fromhex(found[1]) if found else b""


def file_hash(path):
    return xxhash.xxh64_intdigest(Path(path).read_bytes())


def make_newer(path):
    os.utime(path, (time.time() + 60,) * 2)


class Forge(tracefile.Writer):
    """A trace as the recorder leaves it: with no symbols."""

    def __init__(self, directory):
        super().__init__(
            directory=bytes(directory),
            start_unix_micros=int(time.time() * 1e6),
            host=os.uname().nodename.encode(),
        )

    def address(self, path, identity, address):
        module = self._define("modules", path=os.fsencode(path), build_id=identity)
        return self._define("frames", module=module, address=address)

    def hashed(self, path, **fields):
        self.files.append(tracefile.pb.File(path=os.fsencode(path), hash=file_hash(path), **fields))

    def chunks(self, **options):
        empty = tracefile.chunk(tracefile.SYMBOLS, tracefile.pb.Symbols())
        return [chunk for chunk in super().chunks(**options) if chunk != empty]


class Program:
    """inlined.cpp, compiled in `folder` by a relative name, and a trace of its stack."""

    def __init__(self, folder, *flags, compiler="g++", name="app.cpp", text=None):
        self.folder = folder
        self.source = folder / "src" / name
        self.binary = folder / "app"
        self.trace = folder / "app.snaptrace"
        self.source.parent.mkdir(parents=True, exist_ok=True)
        self.source.write_bytes(text or (HERE / "inlined.cpp").read_bytes())
        self.lines = [rig.line_of(self.source, marker) for marker in MARKERS]
        self.command = [compiler, "-O2", "-g", "-Wl,--build-id", *flags, f"src/{name}", HERE / "probe.cpp"]
        self.compile()
        self.record()

    def compile(self):
        rig.run(*self.command, "-o", "app", cwd=self.folder)

    def record(self, hashed=True):
        self.forge = Forge(self.folder)
        frames = []
        for line in rig.run(self.binary).stdout.splitlines()[:2]:
            self.identity = build_id(self.binary)
            frames.append(self.forge.address(self.binary, self.identity, int(line.split()[0])))
        if hashed and not self.identity:
            self.forge.hashed(self.binary)
        self.forge.allocate(self.forge.site(*frames), 1024)
        self.forge.write(self.trace)

    def split_debug(self, target, link=False):
        target.parent.mkdir(parents=True, exist_ok=True)
        rig.run("objcopy", "--only-keep-debug", "--compress-debug-sections", self.binary, target)
        rig.run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={target}"] if link else []), self.binary)

    def delete(self):
        shutil.rmtree(self.source.parent)
        self.binary.unlink()

    @property
    def expected(self):
        return [(function, str(self.source), line) for function, line in zip(FUNCTIONS, self.lines)]


def symbolize(*arguments, **options):
    return rig.run(rig.SYMBOLIZE, *arguments, timeout=60, **options)


def chain(path, frame=1):
    locations = tracefile.Trace(path).symbols.get(frame, [])
    return [(at.function.decode(), os.fsdecode(at.file), at.line) for at in locations]


def record_of(trace, path):
    return tracefile.Trace(trace).files.get(os.fsencode(path))


def warnings(path):
    return [
        w.decode() for symbols in tracefile.Trace(path).messages(tracefile.SYMBOLS) for w in symbols.warnings
    ]
