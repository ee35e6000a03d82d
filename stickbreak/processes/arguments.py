"""Validation of the arguments that the processes share."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stickbreak.errors import InputError
from stickbreak.limits import positive_number, whole_number

type Floats = NDArray[np.float64]
type Seed = int | np.random.Generator | np.random.SeedSequence | None
type Size = int | tuple[int, ...] | None

#: Below this, log p ≈ −Exponential(1) / alpha can overflow.
SMALLEST_ALPHA = 1e-300
#: Whole numbers above this are not all representable as floats.
LARGEST_COUNT = 2**53
MAX_CUSTOMERS = 10**9


def as_floats(name: str, values: ArrayLike) -> Floats:
    """Return the argument ``name`` as an array of floats with at least one axis."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim == 0:
        raise InputError(f"{name} must be a sequence of numbers, not the single value {values!r}.")
    return array


def require_all(name: str, values: Floats, valid: NDArray[np.bool_], rule: str) -> None:
    """Refuse ``values`` unless all are ``valid``, naming the first that is not."""
    if not valid.all():
        place = np.unravel_index(np.argmin(valid), valid.shape)
        index = ", ".join(str(i) for i in place)
        raise InputError(f"{name} must be {rule}, but {name}[{index}] is {values[place]:g}.")


def as_alpha(alpha: ArrayLike) -> Floats:
    """Return Dirichlet parameters, with the categories on the last axis."""
    array = as_floats("alpha", alpha)
    if array.shape[-1] == 0:
        raise InputError("alpha needs at least one category.")
    valid = (array >= SMALLEST_ALPHA) & (array <= 1 / SMALLEST_ALPHA)
    require_all("alpha", array, valid, "positive and finite (from 1e-300 to 1e300)")
    return array


def is_count(values: Floats) -> NDArray[np.bool_]:
    """Tell which values are whole numbers that a float holds exactly, zero included."""
    return (values >= 0) & (values <= LARGEST_COUNT) & (values == np.floor(values))


def as_shape(size: Size) -> tuple[int, ...]:
    """Return the leading shape of a batch of draws."""
    if size is None:
        return ()
    lengths = size if isinstance(size, tuple | list) else (size,)
    return tuple(whole_number("size", length, 0) for length in lengths)


def as_customers(n: int) -> int:
    """Return a number of customers."""
    n = whole_number("n", n, 0)
    if n > MAX_CUSTOMERS:
        raise InputError(f"n must be at most {MAX_CUSTOMERS:,}, not {n:,}.")
    return n


def as_pitman_yor(
    alpha: float, discount: float, n_components: int | None = None
) -> tuple[float, float]:
    """Return the pair (α, d) of a Pitman-Yor process.

    Weights Dir(α/K, …, α/K) seat customers as the process with d = −α/K does.
    """
    if not isinstance(discount, Real) or not 0 <= discount < 1:
        raise InputError(f"discount must be at least 0 and below 1, not {discount!r}.")
    if discount == 0:
        alpha = positive_number("alpha", alpha)
        if n_components is None:
            return alpha, 0.0
        return alpha, -alpha / whole_number("n_components", n_components)
    if n_components is not None:
        raise InputError("A finite mixture has no discount: give discount or n_components.")
    if not isinstance(alpha, Real) or not -discount < alpha < math.inf:
        raise InputError(f"alpha must be a finite number above −discount, not {alpha!r}.")
    return float(alpha), float(discount)
