"""Gives a notebook's cells their names in the trace, and hands the recorder their text."""

from __future__ import annotations

import functools
import sys
from typing import Any

from . import _boot

_MAGIC = "get_ipython().run_cell_magic('snaptrace'"


def _name_cell(path: str, name: str) -> None:
    _boot.cell_names[path] = name
    _boot.recorder.rename_source(_boot.encode(path), name.encode())
    _boot.offer(path)


def watch_cells() -> None:
    """Offers each of IPython's cells before it runs, since a kernel often ends by being killed."""
    compiler = sys.modules["IPython.core.compilerop"].CachingCompiler
    cache = compiler.cache

    @functools.wraps(cache)
    def cache_and_offer(self: Any, code: str, number: int = 0, *args: Any, **kwargs: Any) -> Any:
        path = cache(self, code, number, *args, **kwargs)
        # That call is none of the user's code. The magic compiles the cell's own text under its name.
        _boot.attempt(_name_cell, path, "<%%snaptrace>" if code.startswith(_MAGIC) else f"In[{number}]")
        return path

    # Those that ran before a late start.
    shell = getattr(sys.modules["IPython"], "get_ipython", lambda: None)()
    for path, number in list(getattr(shell and shell.compile, "_filename_map", {}).items()):
        _boot.attempt(_name_cell, path, f"In[{number}]")
    compiler.cache = cache_and_offer
