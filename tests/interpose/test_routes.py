"""Each way of reaching an allocation function gives exactly one event."""

import os
import re
import shutil
import sys

import pytest
import recording
import rig
import tracefile
from recording import HERE, PROGRAMS, record

SOURCE = HERE / "programs/runtime_calls.cpp"


def test_the_shared_runtime_names_the_call(tmp_path):
    record(tmp_path, PROGRAMS / "runtime_shared")
    recording.assert_matches_ledger(tmp_path, rig.report(tmp_path))
    trace = recording.only_trace(tmp_path)
    assert [recording.api_of(trace, event) for event in recording.allocations(trace)] == [
        *("cudaMalloc", "cudaMallocPitch", "cudaMalloc3D", "cudaMallocManaged", "cudaMallocHost"),
        *("cudaHostAlloc", "cudaHostRegister", "cudaMallocAsync"),
    ]
    (failure,) = [event for event in trace.events if event.kind == tracefile.FAILURE]
    assert (failure.address, failure.value) == (tracefile.OUT_OF_MEMORY, 1 << 46)
    assert [t.tid for t in trace.threads.values()] == [trace.header.pid]
    assert [(d.index, d.capacity) for d in trace.definitions.devices] == [(0, 16 << 30)]


def test_an_optimised_program_gives_the_inlined_line_and_its_caller(tmp_path):
    record(tmp_path, PROGRAMS / "runtime_shared")
    (entry,) = rig.heap(rig.report(tmp_path), "device")["at_end"]
    inlined, caller = entry["frames"][:2]
    assert "make_buffer" in inlined["function"]
    assert inlined["line"] == rig.line_of(SOURCE, "// inlined line")
    assert (caller["function"], caller["line"]) == ("main", rig.line_of(SOURCE, "// calling line"))
    assert "make_buffer(1 << 20)" in caller["source"]


def test_the_static_runtime_is_seen_through_the_driver(tmp_path):
    assert "cudaMalloc" not in rig.run("nm", "-D", PROGRAMS / "runtime_static").stdout
    record(tmp_path, PROGRAMS / "runtime_static")
    recording.assert_matches_ledger(tmp_path, rig.report(tmp_path))


def test_a_program_linked_to_the_driver(tmp_path):
    (tmp_path / "direct.c").write_text("""
        int cuInit(int), cuCtxCreate_v2(void*, int, int), cuMemAlloc_v2(void*, long), cuMemFree_v2(long);
        int main(void) {
          long context, a, b;
          return cuInit(0) || cuCtxCreate_v2(&context, 0, 1) || cuMemAlloc_v2(&a, 10) ||
                 cuMemAlloc_v2(&b, 20) || cuMemFree_v2(a);
        }""")
    rig.run("cc", "direct.c", rig.SIMULATOR / "libcuda.so.1", "-o", "direct", cwd=tmp_path)
    record(tmp_path, tmp_path / "direct")
    recording.assert_matches_ledger(tmp_path, rig.report(tmp_path))


def test_a_runtime_that_releases_its_context_at_exit_does_not_hide_a_leak(tmp_path):
    (tmp_path / "leak.c").write_text("""
        int cuInit(int), cuDevicePrimaryCtxRetain(void*, int), cuDevicePrimaryCtxRelease_v2(int);
        int cuCtxSetCurrent(long), cuMemAlloc_v2(void*, long), atexit(void (*)(void));
        void release(void) { cuDevicePrimaryCtxRelease_v2(0); }
        int main(void) {
          long context, block;
          return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                 atexit(release) || cuMemAlloc_v2(&block, 10);
        }""")
    rig.run("cc", "leak.c", rig.SIMULATOR / "libcuda.so.1", "-o", "leak", cwd=tmp_path)
    record(tmp_path, tmp_path / "leak")
    process = rig.report(tmp_path)
    assert rig.heap(rig.ledger(tmp_path, process["pid"]), "device")["live_bytes"] == 0
    assert rig.heap(process, "device")["live_bytes"] == 10


def test_nvidias_own_static_runtime_is_handed_our_wrappers(tmp_path):
    """It cannot allocate on the simulator, so the program searches its own memory for our addresses."""
    (tmp_path / "real.cu").write_text(r"""
        #include <dlfcn.h>
        #include <cstdio>
        extern char __data_start[], _end[];
        int main() {
          void* block;
          std::printf("status %d\n", cudaMalloc(&block, 100));
          void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
          for (auto name : {"cuMemAlloc_v2", "cuMemFree_v2", "cuMemAllocAsync_ptsz", "cuMemHostAlloc"}) {
            void* function = dlsym(driver, name);
            Dl_info info;
            dladdr(function, &info);
            for (void** word = (void**)__data_start; word < (void**)_end; ++word) {
              if (*word == function) std::printf("%s %s\n", name, info.dli_fname);
            }
          }
        }""")
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:{rig.CACHE}/cuda/bin")
    rig.run(nvcc, "real.cu", "-o", "real", cwd=tmp_path)
    plain = recording.unrecorded(tmp_path / "real").stdout
    assert len(set(re.findall(r"(\w+) \S+/libcuda.so.1", plain))) == 4
    expected = plain.replace(str(rig.SIMULATOR / "libcuda.so.1"), str(rig.LIBRARY))
    assert record(tmp_path, tmp_path / "real").stdout == expected


def test_two_runtimes_in_one_process_each_keep_their_callers(tmp_path):
    """The odd runtime never reaches the driver, so the ledger shows who was sent where."""
    script = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).plugin_allocate()"
    plugins = [PROGRAMS / f"libplugin_{name}.so" for name in ("odd", "a", "12", "odd")]
    record(tmp_path, sys.executable, "-c", script, *plugins)
    trace = recording.only_trace(tmp_path)
    assert recording.sizes(trace) == [400, 100, 300, 400]
    device = rig.heap(rig.ledger(tmp_path, trace.header.pid), "device")
    assert (device["allocations"], device["peak_bytes"]) == (2, 300)


def test_a_driver_that_is_preloaded_ahead_of_us_is_still_asked(tmp_path):
    env = {"LD_PRELOAD": f"{rig.SIMULATOR}/libcuda.so.1 {rig.LIBRARY}"}
    record(tmp_path, PROGRAMS / "runtime_static", env=env)
    assert [device.capacity for device in recording.only_trace(tmp_path).definitions.devices] == [16 << 30]


def test_probes_for_cuda_find_nothing_where_there_is_none(tmp_path):
    script = """
import ctypes
libc = ctypes.CDLL(None)
libc.dlsym.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
for name in "cudaMalloc", "cuMemAlloc_v2", "_ZN3c109alloc_cpuEm":
    print(hasattr(libc, name), libc.dlsym(None, name.encode()), libc.dlerror() is not None)
"""
    assert record(tmp_path, sys.executable, "-c", script).stdout == "False None True\n" * 3
    assert rig.traces(tmp_path) == []


@pytest.mark.parametrize("first", ["ours", "theirs"])
@pytest.mark.parametrize("program", ["runtime_shared", "runtime_static"])
def test_another_preload_that_wraps_dlsym(tmp_path, first, program):
    theirs = PROGRAMS / "libother_preload.so"
    order = f"{rig.LIBRARY} {theirs}" if first == "ours" else f"{theirs} {rig.LIBRARY}"
    alone = recording.unrecorded(PROGRAMS / program, env={"LD_PRELOAD": theirs}).stdout
    assert "the other preload saw" in alone
    assert record(tmp_path, PROGRAMS / program, env={"LD_PRELOAD": order}).stdout == alone
    recording.assert_matches_ledger(tmp_path, rig.report(tmp_path))


@pytest.mark.parametrize("order", ["{ours} {theirs}", "{theirs} {ours}"])
@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_another_malloc(tmp_path, allocator, order):
    env = {"LD_PRELOAD": order.format(ours=rig.LIBRARY, theirs=allocator)}
    assert record(tmp_path, PROGRAMS / "processes", "fork-under-load", env=env).stderr == ""
    assert len(rig.traces(tmp_path)) == 31
