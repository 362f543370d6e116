"""Reports CuPy's memory pool as the heap `cupy`."""

from __future__ import annotations

import functools
import threading
from types import ModuleType
from typing import Any

from . import _api


def watch_pool(cupy: ModuleType) -> None:
    table = _api.table
    if table is None:
        return
    # Arrays are freed while the interpreter shuts down, when this module's globals may be gone.
    create, growing = table.pool_create, table.pool_growing
    allocated, freed, failed = table.pool_allocated, table.pool_freed, table.pool_failed
    pool = functools.cache(lambda device: create(b"cupy", device, b"device"))

    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc,name-defined]
        name = "snaptrace"

        def alloc_preprocess(self, device_id: int, **_: object) -> None:
            growing(pool(device_id))

        def alloc_postprocess(self, **_: object) -> None:
            growing(None)

        def malloc_postprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: object) -> None:
            if mem_ptr:
                allocated(pool(device_id), mem_ptr, mem_size)
            elif mem_size:
                failed(pool(device_id), mem_size)

        def free_preprocess(self, device_id: int, mem_ptr: int, **_: object) -> None:
            freed(pool(device_id), mem_ptr)

    # CuPy keeps its hooks by thread, and Python has no public way to run code in each new one.
    thread: Any = threading.Thread
    bootstrap = thread._bootstrap_inner

    @functools.wraps(bootstrap)
    def bootstrap_with_hook(self: threading.Thread) -> None:
        Hook().__enter__()
        bootstrap(self)

    Hook().__enter__()
    thread._bootstrap_inner = bootstrap_with_hook
