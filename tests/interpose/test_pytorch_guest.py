"""Whole PyTorch programs under `snaptrace run`, which must end as they would without it."""

import json
import shutil

import pytest
import rig
from recording import HERE

SPAWN = """
import sys, torch
def work(rank):
    early = torch.empty(1, device="cuda") if rank else None
    torch.distributed.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
    torch.distributed.new_group([1 - rank], use_local_synchronization=True)
    torch.empty((rank + 1) << 20, dtype=torch.uint8, device="cuda")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
"""


def run(folder, *words, **options):
    return rig.run(rig.SIMGPU, rig.SNAPTRACE, "run", "-q", "-o", folder, *words, **options)


def test_the_exit_under_torch_ops(tmp_path):
    """Python's own allocator would hide a use of freed memory, and its debug hooks make one fatal."""
    script = "import torch; print(tuple((torch.ones(3, device='cuda') * 2).shape))"
    result = run(
        tmp_path, "--torch", "ops", "--", rig.TORCH_PYTHON, "-c", script, env={"PYTHONMALLOC": "debug"}
    )
    assert result.stdout == "(3,)\n"


def test_ranks_that_only_torch_distributed_knows(tmp_path):
    (tmp_path / "job.py").write_text(SPAWN)
    run(tmp_path, rig.TORCH_PYTHON, tmp_path / "job.py", tmp_path / "store", env={"GLOO_SOCKET_IFNAME": "lo"})
    processes = rig.snaptrace_json("report", tmp_path)["processes"]
    found = [(p["rank"], p["world_size"], rig.heap(p, "torch.cuda")["peak_bytes"] >> 20) for p in processes]
    assert found == [(0, 2, 1), (1, 2, 2)]


@pytest.mark.skipif("torch-old" in str(rig.TORCH_PYTHON), reason="it has a PyTorch of its own")
def test_exact_figures_on_the_newest_python(tmp_path):
    script = shutil.copy(HERE / "scripts/train.py", tmp_path)
    peak, count, at_end = json.loads(run(tmp_path, rig.NEWEST_TORCH_PYTHON, script, "cuda").stdout)
    heap = rig.heap(rig.report(tmp_path, "--by", "line"), "torch.cuda")
    assert (heap["peak_bytes"], heap["allocations"], heap["end_bytes"]) == (peak, count, at_end)
    assert "# the forward pass" in heap["at"]["groups"][0]["own"]["source"]
    assert rig.snaptrace_json("diagnose", tmp_path)["risks"] == 0
