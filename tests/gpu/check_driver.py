"""What the recorder assumes of the driver and NVML."""

import re

from kit import SLACK, NotRun, bytes_where, check, expect, mib, same


@check("driver: cuMemAlloc by cuGetProcAddress", "cuGetProcAddress")
@check("driver: cuMemAlloc by dlsym", "dlsym")
def one_event(kit, route):
    run = kit.trace(*kit.script("driver.py"), "one_block", route)
    heap = run.heap("device")
    same("allocations", heap["allocations"], 1)
    same("frees", heap["frees"], 1)
    own = bytes_where(heap["at_peak"], lambda frame: frame["function"] == "one_block")
    same("bytes from the Python function", own, run.facts["bytes"])
    same("against cuMemGetInfo", own, run.facts["taken"], SLACK)
    return f"one event of {mib(own)}; cuMemGetInfo fell by {mib(run.facts['taken'])}"


@check("driver: resolved pointers are the exports")
def pointers(kit):
    facts = kit.untraced(*kit.script("driver.py"), "addresses")
    expect(
        not facts["different"],
        f"{', '.join(facts['different'])} differ, so a request for a newer CUDA than we know goes unrecorded",
    )
    return f"all {facts['compared']} are equal"


@check("driver: never calls our exports")
def bindings(kit):
    output = kit.scratch / "bindings"
    debug = ["env", "LD_BIND_NOW=1", "LD_DEBUG=bindings", f"LD_DEBUG_OUTPUT={output}"]
    run = kit.trace(*debug, *kit.script("driver.py"), "one_block", "dlsym")
    log = output.with_suffix(f".{run.facts['pid']}").read_text(errors="replace")
    bound = re.findall(r"binding file .*/libcuda\.so\S* \[\d+\] to (.*) \[\d+\]: \w+ symbol `(\w+)'", log)
    expect(bound, "the loader logged no binding of the driver")
    ours = [name for library, name in bound if library.endswith("libsnaptrace.so") and name.startswith("cu")]
    expect(not ours, f"the driver binds to our {', '.join(ours)}")
    return f"none of its {len(bound)} bindings is to a CUDA name of ours"


@check("driver: one cuMemUnmap of four mappings")
def unmap(kit):
    run = kit.trace(*kit.script("driver.py"), "unmap_several")
    heap = run.heap("device")
    same("the peak", heap["peak_bytes"], run.facts["mapped"])
    same("bytes left", heap["end_bytes"], run.facts["kept"])
    same(
        "freed, against cuMemGetInfo",
        heap["allocated_bytes"] - heap["end_bytes"],
        run.facts["returned"],
        SLACK,
    )
    return f"all freed; cuMemGetInfo rose by {mib(run.facts['returned'])}"


@check("NVML: this process, by its PID", "own")
@check("NVML: the device", "device")
def nvml(kit, scope):
    run = kit.trace(*kit.script("driver.py"), "nvml")
    growth = run.facts[scope]
    if growth is None or (scope == "own" and growth == 0):
        raise NotRun(
            f"NVML has no figure. Our PID is {run.facts['pid']}; growth by PID: {run.facts['processes']}"
        )
    same("against NVML", run.heap("device")["end_bytes"], growth, SLACK)
    return f"grew by {mib(growth)}"


@check("NVML: the breakdown adds up")
def breakdown(kit):
    run = kit.trace(*kit.script("driver.py"), "nvml", env={"SIMGPU_CONTEXT": "300M"})
    parts, figure = run.report["gpus"][0]["at_end"], run.facts["process_bytes"]
    if figure in (None, 0, 2**64 - 1):
        expect(parts["process_bytes"] is None, "NVML hides this process, but the report has a figure for it")
        raise NotRun("NVML has no figure for this process, and the report says so")
    expect(parts["context_bytes"], "nothing is charged to the context")
    same("this process", parts["process_bytes"], figure)
    same("allocations and context", parts["recorded_bytes"] + parts["context_bytes"], figure, SLACK)
    return (
        f"{mib(figure)}: context {mib(parts['context_bytes'])}, unexplained {mib(parts['unexplained_bytes'])}"
    )
