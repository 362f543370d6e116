"""A few of the torture test's programs. torture.py runs hundreds."""

import pytest
import torture
from generate import generate

SEEDS = 0, 10, 16, 17, 23, 29, 30, 52, 71
ATTACHES = 10


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {
        run.program.seed: run for run in torture.torture(SEEDS, ATTACHES, tmp_path_factory.mktemp("runs"))
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_behaves_as_it_does_alone(runs, seed):
    run = runs[seed]
    if run.faults:
        pytest.fail("\n".join([*run.faults, f"It is kept in {run.folder.parent}"]), pytrace=False)
    assert run.attached == run.attaches


def test_the_seeds_take_every_way_in():
    programs = [generate(seed) for seed in SEEDS]
    assert {program.mode for program in programs} == {"run", "preload", "late", "attach"}
    for word in "threads_train", "children", "copy on write", "object_graph", "host_memory", "tracebacks":
        assert any(word in program.source for program in programs), word
