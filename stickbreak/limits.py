"""Guards on settings and memory, applied before any sampling."""

import math
from numbers import Integral, Real

import psutil

from stickbreak.errors import InputError

#: Bytes of posterior draws that a fit keeps. Past it, large arrays are thinned.
DRAW_BUDGET = 256 * 2**20

#: ``metadata`` for a dataclass field that a saved fit leaves out. It loads as its default.
UNSAVED = {"saved": False}


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """Return the setting ``name`` as an int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: object) -> float:
    """Return the setting ``name`` as a float, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse a job that needs more memory than is free.

    The message reads "<what> needs about 30 GB of memory, but 8 GB is free. <advice>".
    """
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise InputError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB is free. {advice}"
        )
