"""Other profilers, in the same process as snaptrace."""

import shutil

from check_runtime import expect_line
from check_torch import expect_counters, trace
from kit import NotRun, check, expect, same


@check("profilers: torch.profiler")
def torch_profiler(kit):
    run = trace(kit, "profiler")
    expect_counters(run)
    same("tensors, against the profiler's", run.heap("torch.cuda")["allocations"], run.facts["memory_events"])
    if not kit.simulated and run.facts["kernels"] == 0:
        alone = kit.untraced(*kit.script("pytorch.py"), "profiler")
        expect(alone["kernels"] == 0, "it sees kernels only without snaptrace")
        raise NotRun("it sees no kernels here even without snaptrace; the memory events agree")
    return f"it sees all {run.facts['memory_events']:,} tensors, and {run.facts['kernels']:,} kernels"


@check("profilers: nsys")
def nsys(kit):
    if kit.simulated:
        raise NotRun("nsys needs a real driver")
    program = shutil.which("nsys") or shutil.which("/usr/local/cuda/bin/nsys")
    if not program:
        raise NotRun("nsys is not installed")
    output = kit.scratch / "profile.nsys-rep"
    under = [program, "profile", "--trace=cuda", "--sample=none", "--cpuctxsw=none", "--force-overwrite=true"]
    run = kit.trace_runtime("static", "linear", under=[*under, "-o", output])
    expect_line(run.heap("device")["at_peak"], run.facts)
    statistics = kit.execute(program, "stats", "--report=cuda_api_sum", "--force-export=true", output)
    if statistics.returncode != 0:
        raise NotRun("snaptrace saw the allocation, but this nsys cannot list what it saw")
    expect("cudaMalloc" in statistics.stdout, "nsys did not see cudaMalloc")
    return "both saw the allocation"
