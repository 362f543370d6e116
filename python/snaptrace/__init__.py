"""snaptrace, the GPU memory profiler. Annotations do nothing unless the process is being recorded."""

from ._controls import find_keepers, is_recording, mark, pause, paused, resume
from ._late import start, stop
from ._measurement import Figures, Usage
from ._offload import OnHost, on_host
from ._region import Region, region
from ._results import Finding, Heap, Line, Results, Tensor, load
from ._snapshot import Snapshot, snapshot
from ._watchdog import Watchdog, empty_cache_at

__all__ = [
    "Figures",
    "Finding",
    "Heap",
    "Line",
    "OnHost",
    "Region",
    "Results",
    "Snapshot",
    "Tensor",
    "Usage",
    "Watchdog",
    "empty_cache_at",
    "find_keepers",
    "is_recording",
    "load",
    "mark",
    "on_host",
    "pause",
    "paused",
    "region",
    "resume",
    "snapshot",
    "start",
    "stop",
]


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext snaptrace`."""
    from . import _notebook

    _notebook.load(shell)
