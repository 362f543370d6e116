"""Lends the GPU to others for a while, by moving the data of PyTorch's tensors to the host and back."""

from __future__ import annotations

import gc
import operator
import sys
from bisect import bisect_left
from itertools import chain, compress, repeat, starmap
from typing import Any


def _tracked_objects() -> list[object]:
    """Without tuples: another thread may be filling one, and would fail if anybody else referred to it.

    It is all one call, so that no thread runs before they are dropped. The list holds itself: clear it.
    """
    found: list[object] = []
    fill, drop = map(found.extend, starmap(gc.get_objects, [()])), map(list.clear, [found])
    return list(chain(fill, compress(found, map(operator.is_not, map(type, found), repeat(tuple))), drop))


def _storages(torch: Any) -> list[Any]:
    """Those of the tensors that Python has, and of their gradients. A view shares its base's."""
    tensors, everything = [], _tracked_objects()
    try:
        for item in everything:
            if issubclass(type(item), torch.cuda.CUDAGraph):
                raise RuntimeError("on_host() would move tensors whose addresses a CUDA graph has captured")
            if type(item) in (torch.Tensor, torch.nn.Parameter):
                tensor: Any = item
                tensors += [tensor, tensor.grad] if tensor.is_leaf else [tensor]
    finally:
        everything.clear()
    dense = [
        t.untyped_storage() for t in tensors if t is not None and t.is_cuda and t.layout is torch.strided
    ]
    # One that cannot be resized borrows its memory, as from_dlpack() does, so the lender must stay.
    borrowed = sorted(s.data_ptr() for s in dense if not s.resizable())

    def is_lent(storage: Any) -> bool:
        start = storage.data_ptr()
        return bisect_left(borrowed, start) < bisect_left(borrowed, start + storage.nbytes())

    own = (s for s in dense if s.nbytes() and s.resizable() and not is_lent(s))
    return list({(s.device, s.data_ptr()): s for s in own}.values())


class OnHost:
    """A context manager. Inside it, no tensor that was on a GPU may be used."""

    def __init__(self) -> None:
        self._moved: list[tuple[Any, Any]] = []
        self.bytes = 0

    def __enter__(self) -> OnHost:
        torch = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return self
        storages = _storages(torch)
        for device in {storage.device for storage in storages}:
            torch.cuda.synchronize(device)  # other streams may still be writing
        try:
            for storage in storages:
                self._moved.append((storage, storage.cpu()))
                storage.resize_(0)
        except BaseException:
            self.restore()
            raise
        self.bytes = sum(copy.nbytes() for _, copy in self._moved)
        torch.cuda.empty_cache()
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def restore(self) -> None:
        """If the GPU has no room, this raises, keeps the rest on the host, and can be called again."""
        while self._moved:
            storage, copy = self._moved[-1]
            storage.resize_(copy.nbytes()).copy_(copy)
            self._moved.pop()


def on_host() -> OnHost:
    """Frees the GPU memory of PyTorch's tensors for the length of a block, and then brings them back."""
    return OnHost()
