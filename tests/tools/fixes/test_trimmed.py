"""What `check`, `whatif` and `diagnose` say of a run whose early events the size cap has dropped."""

import jobs
import pytest
import rig
import tracefile

MIB = 1 << 20
STEPS = 2000
START = f"""
import ctypes, random, torch
def tensor(mib): return torch.empty(int(mib * 2**20), dtype=torch.uint8, device="cuda")
driver = ctypes.CDLL("libcuda.so.1")
def steps():
    random.seed(1)
    for step in range({STEPS}):
        yield step
        tensor(0.1)
        # Random addresses do not compress, so these soon fill the trace. The simulator never touches them.
        for _ in range(200):
            address = ctypes.c_void_p(random.getrandbits(62))
            driver.cuMemHostRegister_v2(address, ctypes.c_size_t(random.getrandbits(24) + 1), 0)
            driver.cuMemHostUnregister(address)
"""
PROGRAMS = {
    "leaks": """
kept = []
for step in steps():
    kept.append(tensor(1))
""",
    "leaks_at_first": """
kept = []
for step in steps():
    if step < 300:
        kept.append(tensor(1))
""",
    "peaks_early": """
held = tensor(1000)
del held
held = tensor(1200)
del held
torch.cuda.empty_cache()
for step in steps():
    if step == 1400:
        unused = tensor(300)
        tensor(300)
""",
    # Beside the pool lie 1,000 MiB, so the last request lacks over 300. Dropping `unused` gives 100.
    "outside": """
tensor(0.1)
assert driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1000 << 20)) == 0
for step in steps():
    pass
unused = tensor(100)
tensor(2400)
""",
    # One small block pins a segment of 2,000 MiB, which dropping `unused` does not change.
    "pinned": """
tensor(2000)
pin = tensor(2)
for step in steps():
    pass
unused = tensor(200)
tensor(2100)
print(pin)
""",
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    programs = {name: (START + text, {"SIMGPU_MEMORY": "3G"}) for name, text in PROGRAMS.items()}
    done = jobs.run(tmp_path_factory.mktemp("trimmed"), programs, settings={"SNAPTRACE_MAX_SIZE": "8M"})
    for job in done.values():
        assert tracefile.OVERVIEW in [kind for _, kind, _ in tracefile.read_chunks(job.trace)], "not trimmed"
    return done


def test_a_leak_counts_from_the_start_of_the_run(ran):
    (check,) = rig.snaptrace_json(
        "check", ran["leaks"].trace, "--max-leak", "1900M", "--heap", "torch.cuda", status=2
    )["checks"]
    assert check["bytes"] == STEPS * MIB
    (leak,) = [finding for finding in ran["leaks"].findings() if finding["kind"] == "leak"]
    assert leak["evidence"]["iterations"] == pytest.approx(STEPS, rel=0.01)
    assert leak["fixes"][0]["saves_bytes"] == pytest.approx(STEPS * MIB, rel=0.01)


def test_a_leak_that_may_have_been_dropped_does_not_pass(ran):
    check = rig.SNAPTRACE, "check", ran["leaks_at_first"].trace
    assert "incomplete" in rig.run(*check, "--max-leak", "100M", status=1).stdout
    rig.run(*check, "--max-leak", "100M", "--allow-incomplete")
    rig.run(*check, "--max-leak", "400M")  # more than it ever held
    rig.run(*check, "--max-peak", "400M")


def test_no_gpu_fits_below_a_peak_that_was_dropped(ran):
    job = ran["peaks_early"]
    assert (job.peak, job.peak_reserved) == (1200 * MIB, 2200 * MIB)

    def rows(memory):
        options = "--conf", "expandable_segments:True", "--memory", memory
        return rig.snaptrace_json("whatif", job.trace, *options)["scenarios"]

    for memory, fits in ("1100M", False), ("1500M", None), ("2300M", True):
        assert [row["fits"] for row in rows(memory)] == [fits, fits]
    assert [row["smallest_memory_bytes"] for row in rows("3G")] == [job.peak, job.peak]
    assert rows("3G")[0]["peak_reserved_bytes"] == job.peak_reserved
    rig.run(rig.SNAPTRACE, "check", job.trace, "--max-peak", "1100M", "--heap", "torch.cuda", status=2)


def test_a_peak_that_was_dropped_gets_no_fix_from_a_later_one(ran):
    assert not [fix for finding in ran["peaks_early"].findings() for fix in finding["fixes"]]


@pytest.mark.parametrize(("name", "enough"), [("outside", []), ("pinned", ["expandable_segments:True"])])
def test_the_request_fits_only_after_a_fix_that_is_enough(ran, name, enough):
    assert ran[name].status == 1
    fixes = [fix for finding in ran[name].findings() for fix in finding["fixes"]]
    assert [fix["fits"] for fix in fixes if fix["edits"][0]["name"] == "unused"] == [False]
    assert {fix["edits"][0]["name"] for fix in fixes if fix["fits"]} == set(enough)
