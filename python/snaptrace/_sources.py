"""Hands the recorder the source text that is in no file: notebooks' cells and generated code."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
from types import ModuleType
from typing import Any

from . import _api


def _offer(path: str) -> None:
    # Another library's loader gives the text, and may fail in any way.
    with contextlib.suppress(Exception):
        text = "".join(linecache.getlines(path)).encode(errors="replace")
        if text and _api.table:
            _api.table.offer_source(os.fsencode(path), text, len(text))


def offer_cached() -> None:
    """Whatever makes code out of text registers it with linecache, for the sake of tracebacks."""
    for path in list(linecache.cache):
        # Any exec() may call its code <string>, so no one text stands for that name.
        if isinstance(path, str) and path != "<string>" and not os.path.exists(path):
            _offer(path)


def watch_cells(compilerop: ModuleType) -> None:
    """Offers each of IPython's cells before it runs, since a kernel often ends by being killed."""
    cache = compilerop.CachingCompiler.cache

    @functools.wraps(cache)
    def cache_and_offer(*args: Any, **kwargs: Any) -> Any:
        path = cache(*args, **kwargs)
        _offer(path)
        return path

    compilerop.CachingCompiler.cache = cache_and_offer
