"""CuPy, JAX and Numba, where they are installed, against what each says that it took."""

from kit import SLACK, check, mib, same


@check("frameworks: Numba", "numba")
@check("frameworks: JAX", "jax")
@check("frameworks: CuPy", "cupy")
def one_array(kit, framework):
    run = kit.trace(*kit.script("frameworks.py"), framework)
    held = run.heap("device")["peak_bytes"]
    same("the device's peak", held, run.facts["bytes"], SLACK)
    return f"{mib(held)}; version {run.facts['version']} counts {mib(run.facts['bytes'])}"
