"""CuPy, JAX and Numba, where they are installed, against what each says that it took."""

from kit import SLACK, check, expect, mib, same


@check("frameworks: Numba", "numba")
@check("frameworks: JAX", "jax")
@check("frameworks: CuPy", "cupy")
def one_array(kit, framework):
    run = kit.trace(*kit.script("frameworks.py"), framework)
    held = run.heap("device")["peak_bytes"]
    same("the device's peak", held, run.facts["bytes"], SLACK)
    return f"{mib(held)}; version {run.facts['version']} counts {mib(run.facts['bytes'])}"


@check("frameworks: CuPy's pool")
def cupy_pool(kit):
    run = kit.trace(*kit.script("frameworks.py"), "cupy_pool")
    heap = run.heap("cupy")
    same("the pool's peak", heap["peak_bytes"], run.facts["peak"])
    same("its use at the end", heap["end_bytes"], run.facts["used"])
    same("its reserve", heap["reserved_at_end_bytes"], run.facts["reserved"])
    return f"{mib(heap['end_bytes'])} in use of {mib(run.facts['reserved'])}"


@check("frameworks: JAX's reservation")
def jax_pool(kit):
    run = kit.trace(*kit.script("frameworks.py"), "jax_pool")
    expect(run.report["hints"], f"the report does not recognise a pool of {mib(run.facts['bytes'])}")
    return mib(run.facts["bytes"])
