"""Records each operator with its inputs and outputs, on the thread that imported PyTorch and in autograd."""

from __future__ import annotations

import atexit
import functools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import events, guard
from .guard import guarded, uncompiled


@functools.cache
def _identify(op: Any) -> tuple[int, bytes]:
    name = op.name().removeprefix("aten::").split(".")[0]
    is_view = getattr(op, "is_view", False) or name == "_unsafe_view"
    return events.VIEW_OP if is_view else events.OP, events.field(name) + b"\t"


def _begin(op: Any, inputs: Any) -> None:
    if torch.utils.data.get_worker_info() is not None:
        guard.turn_off()
        return
    _announce()
    kind, name = _identify(op)
    events.annotate(kind, 0, name + events.thread.module)
    for tensor in events.tensors_in(inputs):
        events.describe(events.OP_INPUT, tensor)


def _end(outputs: Any) -> None:
    for tensor in events.tensors_in(outputs):
        events.describe(events.OP_OUTPUT, tensor)
    events.annotate(events.OP_END, 0, b"")


_announce = functools.cache(events.announce)


class _Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """PyTorch's way to skip it would import the whole compiler."""
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would compile nothing."""
        return True

    @uncompiled
    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = None
        compiler = guard.set_eval_frame(None)
        try:
            guarded(_begin, op, (args, kwargs))
            outputs = op(*args, **(kwargs or {}))
            return outputs
        finally:
            guarded(_end, outputs)
            guard.set_eval_frame(compiler)


def _uninstall() -> None:
    if torch._C._len_torch_dispatch_stack() == 1:
        torch._C._pop_torch_dispatch_stack(None)


def install() -> None:
    torch._C._push_on_torch_dispatch_stack(_Recorder())  # type: ignore[no-untyped-call]
    atexit.register(_uninstall)
