"""Found first on the PYTHONPATH of `snaptrace run`: starts snaptrace, then gives way to the user's own.

Every Python that the program starts reads this file, so it keeps to syntax that 2.7 accepts.
"""

import os
import sys


def _start():  # type: () -> None
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    if sys.version_info[:2] >= (3, 9):  # noqa: UP036
        # Last, so that a `snaptrace` which the user has installed or written comes first.
        sys.path.append(os.path.dirname(here))
        import snaptrace_boot

        snaptrace_boot.start()

    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error).replace("'", "").split()[-1:]:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
