"""What stands in for Module.__call__ under `--torch modules` and `ops`, to record where each call ends."""

from __future__ import annotations

import functools
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.nn import Module

from .._boot import recorder
from .uncompiled import uncompiled

_original = Module.__call__
_enter, _leave = recorder.enter_module, recorder.leave_module


@uncompiled
@functools.wraps(_original)
def call(self: Module, *args: Any, **kwargs: Any) -> Any:
    # While torch.compile traces it, it only forwards the call, so that it breaks no graph.
    if is_dynamo_compiling():
        return _original(self, *args, **kwargs)
    result, label = None, _enter(self)
    try:
        # What the original does. Another frame for each module would make every stack dearer to record.
        result = (self._compiled_call_impl or self._call_impl)(*args, **kwargs)
        return result
    finally:
        if label:
            _leave(label, result)
