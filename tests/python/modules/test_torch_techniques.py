"""The helper changes no result, under DDP, autocast, checkpointing and torch.compile."""

import helped
import pytest

WEIGHTS = {f"{layer}.{key}" for layer in ("stem", "body.0", "body.3") for key in ("weight", "bias")}


def techniques(factory, mode):
    folder = factory.mktemp("techniques")
    return helped.run(folder, mode, "techniques.py", folder / "store", simulate=False)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return techniques(tmp_path_factory, None)


@pytest.fixture(scope="module", params=["modules", "ops"])
def run(request, tmp_path_factory):
    return techniques(tmp_path_factory, request.param)


def test_losses_compiled_graphs_and_lifetimes_are_the_same(plain, run):
    assert len(plain.facts["graphs"]) == 3 and plain.facts["survivors"] == 0
    assert run.facts == plain.facts


@pytest.mark.parametrize(
    "mark", ["plain", "copied", "autocast", "checkpoint", "reentrant", "ddp", "compiled"]
)
def test_wrappers_add_nothing_to_names(run, mark):
    tensors = run.tensors("--at", mark)
    assert {t["name"] for t in tensors if t["category"] == "parameter"} == WEIGHTS
    assert {t["name"] for t in tensors if t["category"] == "gradient"} == {w + ".grad" for w in WEIGHTS}


def test_nothing_is_printed(plain, run):
    assert "snaptrace: " not in plain.stderr + run.stderr
