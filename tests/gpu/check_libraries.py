"""Whether cuBLAS, cuDNN and NCCL take memory by a path that the recorder does not see."""

from kit import SLACK, NotRun, check, expect, mib, same


@check("libraries: NCCL communicators", "nccl", 3)
@check("libraries: cuDNN handles", "cudnn", 9)
@check("libraries: cuBLAS handles", "cublas", 81)
def handles(kit, library, count):
    if kit.simulated and library == "cudnn":
        raise NotRun("the simulator's cuDNN takes no memory")
    runs = [kit.trace(*kit.script("libraries.py"), "handles", library, n) for n in (1, count)]
    one, many = [sum(h["end_bytes"] for h in run.report["heaps"] if h["name"] == "device") for run in runs]
    taken = runs[1].facts["taken"]
    same(f"{count - 1} more, against cuMemGetInfo", many - one, taken, max(SLACK, taken // 10))
    return f"{count - 1} more hold {mib(many - one)}; cuMemGetInfo fell by {mib(taken)}"


@check("libraries: cuBLAS and cuDNN against CUPTI")
def cupti(kit):
    if kit.simulated:
        raise NotRun("CUPTI needs a real driver")
    run = kit.trace(*kit.script("pytorch.py"), "cupti", kit.build / "gpu/libcupti_tally.so")
    traced, counted = run.heap("device")["allocated_bytes"], run.facts["cupti"]
    expect(counted > 0, "CUPTI counted nothing")
    same("all device allocations, against CUPTI", traced, counted, SLACK)
    return f"{traced:,} bytes allocated; CUPTI counts {counted:,}"
