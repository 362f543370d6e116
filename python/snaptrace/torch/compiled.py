"""Tells the recorder which of the user's lines each line of torch.compile's generated code stands for.

PyTorch files that code in two dicts, and these hear of each new entry. So no call is wrapped.
"""

from __future__ import annotations

import re
import sys
from typing import Any

from torch._ops import OpOverload

from .._boot import attempt, encode, recorder, when_imported

_CALL = re.compile(r'^ *File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_OPERATORS = re.compile(r"Original ATen: \[(.+)\]")
_OPERATOR_FILE = "<operator>"
_FARTHEST_RECOMPILE = 8  # in frames


def _map(path: str, line: int, traceback: str | None, operator: str = "") -> None:
    calls = [f"{file}\t{function}\t{number}" for file, number, function in _CALL.findall(traceback or "")]
    if calls and operator:
        calls.append(f"{_OPERATOR_FILE}\t{operator}\t0")
    recorder.map_line(encode(path), line, encode("\n".join(calls)))


def _map_graph(path: str, source: str) -> None:
    """For the graph whose recompile() has just made this source, if that is who made it."""
    frame = sys._getframe()
    for _ in range(_FARTHEST_RECOMPILE):
        frame = frame.f_back or frame
        if frame.f_code.co_name == "recompile":
            break
    else:
        return
    module = frame.f_locals["self"]
    first_line = source.count("\n", 0, source.index("def forward(")) + 1
    nodes = list(module._graph.nodes)
    if any(node.meta.get("stack_trace") for node in nodes):
        for offset, index in module._lineno_map.items():
            if index is not None:
                node = nodes[index]
                operator = node.target._opname if isinstance(node.target, OpOverload) else ""
                _map(path, first_line + offset, node.meta.get("stack_trace"), operator)


def _map_wrapper(path: str, starts: list[int], tracebacks: list[str | None]) -> None:
    """Inductor's code allocates a kernel's results, and then lists the operators that the kernel fuses."""
    with open(path, encoding="utf-8") as file:
        lines = file.readlines()
    for start, end, traceback in zip(starts, [*starts[1:], len(lines)], tracebacks):
        fused = _OPERATORS.search("".join(lines[start - 1 : end - 1]))
        _map(path, start, traceback, fused[1].split(".")[-1].lstrip("_") if fused else "")


class _Sources(dict):  # type: ignore[type-arg]
    def __setitem__(self, path: str, source: str) -> None:
        super().__setitem__(path, source)
        attempt(_map_graph, path, source)


def _watch_graphs() -> None:
    loader = sys.modules["torch.fx.graph_module"]._loader
    loader.eval_cache = _Sources(loader.eval_cache)


class _LineMaps(dict):  # type: ignore[type-arg]
    def __setitem__(self, path: str, columns: list[Any]) -> None:
        super().__setitem__(path, columns)
        if columns:
            attempt(_map_wrapper, path, *columns)


def _watch_inductor() -> None:
    cache = sys.modules["torch._inductor.codecache"].PyCodeCache
    cache.linemaps = _LineMaps(cache.linemaps)


def install() -> None:
    when_imported("torch.fx.graph_module", _watch_graphs)
    when_imported("torch._inductor.codecache", _watch_inductor)
