"""The recorder makes the package importable, and disturbs nothing that the user has."""

import shutil

import pytest
import rig


def python(version, folder, code, **env):
    command = (rig.SNAPTRACE, "run", "-q", "-o", folder, "--torch", "modules", "--", rig.python(version))
    return rig.run(*command, "-c", code, env={"PYTHONPATH": folder} | env, cwd="/")


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.14"])
def test_the_users_sitecustomize_still_runs(tmp_path, version):
    (tmp_path / "sitecustomize.py").write_text("print('theirs'); value = 7")
    code = "import importlib.util as u, sitecustomize as s; print(s.value, bool(u.find_spec('snaptrace')))"
    assert python(version, tmp_path, code).stdout == f"theirs\n7 {version != '3.8'}\n"


def test_an_error_in_the_users_sitecustomize_is_still_shown(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import absent")
    assert "No module named 'absent'" in python("3.9", tmp_path, "pass").stderr


def test_the_users_own_modules_come_first(tmp_path):
    (tmp_path / "snaptrace.py").write_text("owner = 'user'")
    (tmp_path / "torch.py").write_text("owner = 'not PyTorch'")
    code = "import snaptrace, torch; print(snaptrace.owner, torch.owner, type(torch.__loader__).__name__)"
    result = python("3.9", tmp_path, code)
    assert result.stdout == "user not PyTorch SourceFileLoader\n"
    assert "helper" not in result.stderr


STATE = """
import gc, linecache, os, sys
linecache.cache["<made up>"] = 1, None, ["x"], "<made up>"
print([finder.__name__ for finder in sys.meta_path if isinstance(finder, type)], len(sys.meta_path))
print(gc.isenabled(), gc.get_threshold(), os.environ.get("PYTHONPATH"), sys.gettrace(), sys.getprofile())
print(sorted(set(sys.modules) - set(sys.builtin_module_names)))
print(*sys.path, sep="\\n")
"""


@pytest.mark.parametrize("version", rig.PYTHON_VERSIONS)
@pytest.mark.parametrize("flags", ["-B", "-IS"])
def test_only_the_end_of_the_path_is_ours(tmp_path, version, flags):
    command = rig.python(version), flags, "-c", STATE
    preloaded = rig.record(tmp_path, *command, simulate=False)
    assert preloaded.stdout == f"{rig.run(*command).stdout}{rig.PACKAGE}\n" and not preloaded.stderr


def test_no_file_of_the_users_is_imported_in_place_of_pythons(tmp_path):
    for name in "logging", "typing", "pathlib", "shutil", "contextlib", "__future__":
        (tmp_path / f"{name}.py").write_text(f"print('imported {name}')")
    (tmp_path / "job.py").write_text(
        "import ctypes, linecache\n"
        "linecache.cache['<made up>'] = 1, None, ['x'], '<made up>'\n"
        "ctypes.CDLL('libcudart.so.13').cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(9))\n"
    )
    command = rig.python("3.12"), tmp_path / "job.py"
    assert rig.record(tmp_path, *command).stdout == rig.run(rig.SIMGPU, *command).stdout == ""
    assert len(rig.traces(tmp_path)) == 1


@pytest.mark.parametrize("line", ["$PYTHONPATH:src", "src:$PYTHONPATH", "${PYTHONPATH:-$PWD}"])
def test_job_scripts_that_set_pythonpath(tmp_path, monkeypatch, line):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "mine.py").touch()
    (tmp_path / "scripts/train.py").write_text("import mine, snaptrace; print('ok')")
    script = f"export PYTHONPATH={line}; {rig.python('3.12')} scripts/train.py"
    assert rig.run(rig.SNAPTRACE, "run", "-q", "--", "bash", "-c", script, cwd=tmp_path).stdout == "ok\n"


def test_a_recorder_that_was_copied_alone_still_names_and_finds_keepers(tmp_path):
    library = shutil.copy(rig.LIBRARY, tmp_path)
    code = "import torch; net = torch.nn.Sequential(torch.nn.Linear(999, 999)).cuda()"
    done = rig.record(tmp_path, rig.TORCH_PYTHON, "-c", code, env={"LD_PRELOAD": library})
    weight = rig.snaptrace_json("tensors", tmp_path, "--at", "end")["tensors"][0]
    assert (weight["name"], weight["kept_by"]["path"], done.stderr) == ("0.weight", "net[0].weight", "")


LAZY = """import importlib.util, sys
sys.modules["IPython.core.compilerop"] = None
for name in "cupy", "torch":
    spec = importlib.util.find_spec(name)
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
import decimal
print("torch._C" in sys.modules)
del sys.modules["cupy"]  # which importing PyTorch would load
nn = sys.modules["torch"].nn
import fractions, colorsys
net = nn.Sequential(nn.Linear(999, 999)).cuda()
"""


def test_lazy_and_blocked_libraries_stay_so(tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('it is broken, and never used')")
    done = rig.record(tmp_path, rig.TORCH_PYTHON, "-c", LAZY, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert rig.snaptrace_json("tensors", tmp_path, "--at", "end")["tensors"][0]["name"] == "0.weight"


def test_a_bad_mode_gives_one_warning(tmp_path):
    done = rig.record(tmp_path, rig.TORCH_PYTHON, "-c", "import torch", env={"SNAPTRACE_TORCH": "al"})
    assert done.stderr.count("snaptrace: ") == 1 and "SNAPTRACE_TORCH is 'al'" in done.stderr
