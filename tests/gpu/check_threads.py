"""A job with two threads that each train a model, against PyTorch's counters and the job's own names."""

from check_torch import expect_counters
from kit import check, expect, same


def expect_names(kit, run):
    heap, facts = run.heap("torch.cuda"), run.facts
    same("the tensors' peak", heap["peak_bytes"], facts["peak"])
    same("tensors at the end", heap["end_bytes"], facts["end"])
    tensors = kit.snaptrace_json("tensors", kit.traces[-1], "--heap", "torch.cuda", "--at", "end")["tensors"]
    weights = {tensor["name"]: tensor["shape"] for tensor in tensors if tensor["category"] == "parameter"}
    expect(weights == facts["weights"], f"the parameters are not the models', but {sorted(weights)}")
    modules = {tensor["kept_by"]["path"]: tensor["module"] for tensor in tensors if tensor["kept_by"]}
    for keeper, module in facts["kept"].items():
        expect(keeper in modules, f"no tensor is kept by {keeper}")
        expect(modules[keeper] == module, f"{keeper} is charged to {modules[keeper]}, not {module}")
    return f"peak {facts['peak']:,}; {len(facts['kept'])} outputs have their modules and keepers"


@check("threads: run")
def from_the_start(kit):
    run = kit.trace(*kit.script("threads.py"), "plain")
    expect_counters(run)
    return expect_names(kit, run)


@check("threads: a late start")
def late_start(kit):
    package = {"PYTHONPATH": str(kit.build / "lib/snaptrace/python")}
    return expect_names(kit, kit.trace_late(kit.script("threads.py"), "late", env=package))


@check("threads: attach")
def attach(kit):
    return expect_names(kit, kit.trace_late(kit.script("threads.py"), "attach", kit.snaptrace))
