"""Regions: blocks and functions to which the calling thread's allocations are charged."""

from __future__ import annotations

import contextvars
import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, TypeVar, cast

from . import _api
from ._measurement import Figures, Measurement, Usage

Function = TypeVar("Function", bound=Callable[..., Any])


class _Stack(threading.local):
    """Mirrors the recorder's stack of regions. Tasks that share a thread may leave theirs in any order."""

    def __init__(self) -> None:
        self.open: list[Measurement] = []

    def push(self, entry: Measurement) -> None:
        self.open.append(entry)
        if _api.table:
            _api.table.region_begin(_api.encode(entry.name))

    def pop(self) -> Measurement:
        if _api.table:
            _api.table.region_end()
        return self.open.pop()

    def cut_at(self, entry: Measurement) -> list[Measurement]:
        """Leaves that region and those inside it, and returns them, outermost first."""
        count = len(self.open) - self.open.index(entry) if entry in self.open else 0
        return [self.pop() for _ in range(count)][::-1]


_stack = _Stack()
# The passes that this thread or task has entered, by which it knows its own in a region that is shared.
_entered: contextvars.ContextVar[tuple[Measurement, ...]] = contextvars.ContextVar("snaptrace", default=())


def _is_compiling() -> bool:
    # Dynamo cannot follow a call into the recorder, and would break its graph there.
    torch = sys.modules.get("torch")
    check = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    return check is not None and bool(check())


class Region(Figures):
    """A context manager and decorator. Its figures are those of the pass through it that ended last."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a region needs a name, as in region("forward"), not {type(name).__name__}')
        self.name = name
        self._last: Measurement | None = None
        self._running: dict[Measurement, None] = {}  # in the order of entering

    def __enter__(self) -> Figures:
        if _is_compiling():
            return self
        measurement = self._start()
        self._running[measurement] = None
        _entered.set((*(entry for entry in _entered.get() if entry._duration is None), measurement))
        _stack.push(measurement)
        return measurement

    def __exit__(self, *exception: object) -> None:
        running = [] if _is_compiling() else list(self._running.copy())[::-1]
        if not running:
            return
        mine = _entered.get()
        measurement = next((entry for entry in running if entry in mine), running[0])
        _entered.set(tuple(entry for entry in mine if entry is not measurement))
        del self._running[measurement]
        self._finish(measurement)
        for inner in _stack.cut_at(measurement):
            # A generator that was finished on another thread has left its region here.
            if inner._duration is None:
                _stack.push(inner)

    def _start(self) -> Measurement:
        return Measurement(self.name)

    def _finish(self, measurement: Measurement) -> None:
        measurement._stop()
        self._last = measurement

    def __call__(self, function: Function) -> Function:
        if inspect.isasyncgenfunction(function):
            raise TypeError("region cannot decorate an async generator; use `with region(...)` inside it")

        def plain(*args: Any, **kwargs: Any) -> Any:
            if _is_compiling():  # PyTorch 2.5 cannot enter an object that was made outside the graph
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            return (yield from self._drive(function(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await self._drive(function(*args, **kwargs))

        if inspect.iscoroutinefunction(function):
            return cast(Function, functools.wraps(function)(coroutine))
        wrapper = generator if inspect.isgeneratorfunction(function) else plain
        return cast(Function, functools.wraps(function)(wrapper))

    @types.coroutine
    def _drive(self, body: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Runs a generator or coroutine, in the region only while it is not suspended."""
        measurement = self._start()
        suspended = [measurement]
        resume: Callable[[Any], Any] = body.send
        # Values pass through a list, so that this frame keeps no tensor alive while it is suspended.
        passing: list[Any] = [None]
        try:
            while True:
                for entry in suspended:
                    _stack.push(entry)
                try:
                    passing.append(resume(passing.pop()))
                except StopIteration as stop:
                    return stop.value
                finally:
                    suspended = _stack.cut_at(measurement)
                try:
                    passing.append((yield passing.pop()))
                    resume = body.send
                except BaseException as error:
                    passing.append(error)
                    resume = body.throw
        finally:
            self._finish(measurement)

    def _ended(self) -> Measurement:
        if self._last is None:
            raise RuntimeError(f"region {self.name!r} has no figures until it has ended")
        return self._last

    @property
    def duration(self) -> float:
        return self._ended().duration

    @property
    def heaps(self) -> list[Usage]:
        return self._ended().heaps

    @property
    def path(self) -> Path | None:
        return self._last.path if self._last else None

    def __reduce__(self) -> tuple[type[Region], tuple[Any, ...]]:
        # A model that keeps a region can still be copied and saved.
        return Region, (self.name,)

    def __repr__(self) -> str:
        return repr(self._last) if self._last else f"<region {self.name!r}>"


def region(name: str) -> Region:
    """Names a block or a function, for `--by region`, and measures it."""
    return Region(name)
