"""The Python environments hold what scripts/locks/ lists, and that leaves no requirement unmet."""

import re

import pytest
import rig


def pins(text):
    return {(re.sub(r"[-_.]+", "_", name.lower()), it) for name, it in re.findall(r"(\S+)==(\S+)", text)}


@pytest.mark.parametrize("name", ["tools", "torch", "ecosystem"])
def test_an_environment_is_its_lock(name):
    """scripts/setup installs without dependencies, so nothing else would notice a lock that lacks one."""
    pip = rig.CACHE / name / "bin/python", "-m", "pip", "--disable-pip-version-check"
    installed = pins(rig.run(*pip, "list", "--format=freeze").stdout)
    locked = pins((rig.ROOT / f"scripts/locks/{name}.txt").read_text())
    assert locked <= installed
    assert {package for package, _ in installed - locked} <= {"pip", "setuptools"}
    rig.run(*pip, "check")
