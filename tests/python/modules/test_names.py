"""Names in the default mode, which has no hook, against named_parameters() of the programs themselves."""

import json

import jobs
import pytest
import rig
import tracefile

PRELUDE = """import json, threading, snaptrace, torch
from torch import nn
class Net(nn.Module):
    def __init__(self, *names):
        super().__init__()
        for number, name in enumerate(names):
            setattr(self, name, nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32)))
    def forward(self, x):
        for child in self.children():
            x = child(x)
        return x
def batch(dtype=None):
    return torch.ones(4, 32, device="cuda", dtype=dtype)
def train(model, optimizer, steps=3, call=None):
    for _ in range(steps):
        optimizer.zero_grad()
        (call or model)(batch()).sum().backward()
        optimizer.step()
def expect(mark, model, optimizer=None, prefix=""):
    names = {}
    for name, weight in model.named_parameters(prefix):
        state = optimizer.state[weight] if optimizer else {}
        tensors = {"": weight, ".grad": weight.grad} | {f".{key}": value for key, value in state.items()}
        names |= {name + end: t.data_ptr() for end, t in tensors.items() if t is not None and t.is_cuda}
    snaptrace.mark(mark)
    print(json.dumps([mark, names]) + "\\n", end="")
"""
PROGRAMS = {
    # Each model has gone, and others have its addresses, before any search for keepers.
    "sweep": """
def trial(number):
    model = Net(*(f"part{number}_{i}" for i in range(1 + number % 3))).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    expect(f"trial{number}", model, optimizer)
for number in range(30):
    trial(number)
""",
    "threads": """
def trial(name):
    model = Net(name).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, 50)
    expect(name, model, optimizer)
threads = [threading.Thread(target=trial, args=(name,)) for name in ("actor", "critic", "judge")]
[thread.start() for thread in threads], [thread.join() for thread in threads]
""",
    "only_a_part_is_called": """
def main():
    model = Net("encoder", "decoder").cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    train(model, optimizer, call=lambda x: model.decoder[:2](model.encoder(x)))
    expect("trained", model, optimizer)
main()
""",
    "moved_and_grown": """
def main():
    model = Net("first").cuda()
    with torch.no_grad():
        model(batch())
        model.half()(batch(torch.half))
        expect("moved", model)
        model.second = nn.Linear(32, 8).cuda().half()
        model(batch(torch.half))
        expect("grown", model)
main()
""",
    "twins": """
def main():
    student, teacher = Net("body").cuda(), Net("body").cuda()
    student(batch())
    expect("student", student), expect("teacher", teacher, prefix="Net")
main()
""",
    "copied_gradient": """
def main():
    model = nn.Sequential(nn.Conv2d(8, 8, 3)).cuda().to(memory_format=torch.channels_last)
    model(torch.ones(1, 8, 9, 9, device="cuda"))
    for _ in range(3):
        model.zero_grad()
        (model[0].weight * torch.ones(8, 8, 3, 3, device="cuda")).sum().backward()
    expect("trained", model)
main()
""",
}
LOOSE = """
class Head(nn.Module):
    def forward(self, x):
        return nn.Softmax(1)(x)
model = nn.Sequential(nn.Linear(32, 32), Head()).cuda()
kept = [model(batch()) for _ in range(200)]
"""
FRESH = """
class Head(nn.Module):
    def forward(self, x):
        x = nn.LayerNorm(32, device="cuda")(x)
        return nn.Sequential(nn.Linear(32, 32, device="cuda"))(x)
def main():
    model, kept = nn.Sequential(nn.Linear(32, 32), Head()).cuda(), []
    for _ in range(200):
        scores = model(torch.ones(8192, 32, device="cuda"))
        loss = nn.CrossEntropyLoss(weight=torch.ones(32, device="cuda"))(scores, scores.argmax(1))
        kept.append(loss)
main()
"""
OWN_LOSS = """
class Scored(Net):
    def forward(self, x):
        return super().forward(x).exp().sum()
model, x = Scored("body").cuda(), batch()
kept = [model(x) for _ in range(9)]
"""
PER_WEIGHT = """
import sys
model = nn.Sequential(*(nn.Linear(32, 32) for _ in range(int(sys.argv[1])))).cuda()
optimizers = {p: torch.optim.Adam([p], foreach=False) for p in model.parameters()}
for p in model.parameters():
    p.register_post_accumulate_grad_hook(lambda p: optimizers[p].step() or optimizers[p].zero_grad())
for _ in range(3):
    model(batch()).sum().backward()
"""
GRADIENT, STEP_END = 34, 42


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    programs = {
        name: (PRELUDE + text, {})
        for name, text in (PROGRAMS | {"loose": LOOSE, "fresh": FRESH, "own_loss": OWN_LOSS}).items()
    }
    programs |= {f"per_weight_{size}": (PRELUDE + PER_WEIGHT, {}, str(size)) for size in (20, 200)}
    return jobs.run(tmp_path_factory.mktemp("names"), programs)


def assert_named(trace, output):
    assert output
    for mark, names in map(json.loads, output.splitlines()):
        rows = rig.snaptrace_json("tensors", trace, "--at", mark)["tensors"]
        found = {row["address"]: row["name"] for row in rows}
        assert {name: found.get(address) for name, address in names.items()} == {name: name for name in names}


@pytest.mark.parametrize("name", PROGRAMS)
def test_weights_gradients_and_state(ran, name):
    assert ran[name].status == 0, ran[name].output
    assert_named(ran[name].trace, ran[name].output)


def test_on_the_newest_python(tmp_path):
    done = rig.record(tmp_path, rig.NEWEST_TORCH_PYTHON, "-c", PRELUDE + PROGRAMS["twins"])
    assert_named(tmp_path, done.stdout)
    assert "snaptrace: " not in done.stderr


def test_a_module_that_a_forward_makes_is_charged_to_its_caller(ran):
    rows = [row for row in ran["loose"].tensors("--at", "end") if row["operator"].startswith("softmax")]
    assert len(rows) == 200 and {row["module"] for row in rows} == {"1"}


def test_modules_that_are_made_in_each_step_hide_no_leak(ran):
    leak = ran["fresh"].findings()[0]
    assert (leak["kind"], leak["kept_by"][0]["path"]) == ("leak", "kept[*].grad_fn")
    assert len(tracefile.Trace(ran["fresh"].trace).sites) < 200


def test_what_a_models_own_forward_leaves_to_the_end_is_no_temporary(ran):
    rows = [row for row in ran["own_loss"].tensors("--at", "end") if row["module"] == "(Scored)"]
    assert len(rows) == 18 and {row["category"] for row in rows} == {"activation"}


def test_labels_grow_as_the_job_does(ran):
    counts = {}
    for size in 20, 200:
        kinds = [event.kind for event in tracefile.Trace(ran[f"per_weight_{size}"].trace).events]
        assert kinds.count(STEP_END) == 3 * 2 * size <= kinds.count(GRADIENT)
        counts[size] = kinds.count(GRADIENT)
    assert counts[200] < 15 * counts[20]
