"""Keeps the helper's own functions out of torch.compile's sight."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

_frames: Any = torch._C._dynamo.eval_frame


def uncompiled(function: Function) -> Function:
    """torch.compile may trace through the function, but will not begin a graph at it."""
    if hasattr(_frames, "set_code_exec_strategy"):
        strategy = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT)
        _frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        _frames.skip_code(function.__code__)
    return function


@uncompiled
def call_uncompiled(work: Callable[..., object], *arguments: object) -> None:
    """Nor at anything that `work` calls."""
    compiler = _frames.set_eval_frame(None)
    try:
        work(*arguments)
    finally:
        _frames.set_eval_frame(compiler)
