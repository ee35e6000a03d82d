"""Special functions and random draws that every compiled kernel shares."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


@cache
def _shared_sources() -> bytes:
    """Return a digest of the folders whose functions are compiled into other files' kernels."""
    package = Path(__file__).parents[1]
    folders = ("processes", "components", "inference/kernels")
    paths = sorted(path for folder in folders for path in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def compiled[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator like ``kernel`` with further numba options, such as ``inline``."""
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)

    def decorate(function: F) -> F:
        dispatcher = jit(function)
        # Numba watches a kernel's own file alone. After an upgrade that changed only a function
        # that the kernel calls, it would go on running the old one.
        with suppress(AttributeError):
            index = dispatcher._cache._cache_file
            index._source_stamp = (index._source_stamp, _shared_sources())
        return dispatcher

    return decorate


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, keep the result on disk, and run it without the GIL."""
    return compiled()(function)


@kernel
def _stirling_remainder(x: float) -> float:
    """Return log Γ(x) − (x − ½) log x + x − ½ log 2π, to double precision for x ≥ 100."""
    square = x * x
    return (1 / 12 - (1 / 360 - 1 / (1260 * square)) / square) / x


@kernel
def log_rising(x: float, n: float) -> float:
    """Return the log rising factorial, log Γ(x + n) − log Γ(x).

    For large x the two terms cancel, so Stirling's series is subtracted term by term.
    """
    if n == 0:
        return 0.0
    if x < 100:
        return math.lgamma(x + n) - math.lgamma(x)
    leading = (x - 0.5) * math.log1p(n / x) + n * (math.log(x + n) - 1)
    return leading + _stirling_remainder(x + n) - _stirling_remainder(x)


@kernel
def digamma(x: float) -> float:
    """Return ψ(x) for x > 0, by ψ(x) = ψ(x + 1) − 1/x and then the asymptotic series."""
    shift = 0.0
    while x < 10:
        shift -= 1 / x
        x += 1
    r = 1 / (x * x)
    series = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
    return shift + math.log(x) - 0.5 / x - series


@kernel
def draw_log_gamma(rng: np.random.Generator, shape: float) -> float:
    """Draw log G for G ~ Gamma(shape, 1), finite however small the shape.

    Below 1 it uses G = G' U^(1/shape), with G' ~ Gamma(shape + 1, 1) and U uniform.
    """
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential() / shape


@kernel
def log_sum_exp(values: Array) -> float:
    """Return log Σ exp(values) for a vector with at least one finite entry."""
    largest = -math.inf
    for value in values:
        largest = max(largest, value)
    total = 0.0
    for value in values:
        total += math.exp(value - largest)
    return largest + math.log(total)


@kernel
def draw_log_dirichlet(rng: np.random.Generator, alpha: Array, out: Array) -> None:
    """Fill the vector ``out`` with log p for p ~ Dir(alpha), as normalised Gamma draws."""
    for k in range(len(alpha)):
        out[k] = draw_log_gamma(rng, alpha[k])
    log_total = log_sum_exp(out)
    for k in range(len(alpha)):
        out[k] -= log_total


@kernel
def pick(weights: Array, count: int, uniform: float) -> int:
    """Return k < count with probability proportional to weights[k], given a uniform draw."""
    total = 0.0
    for k in range(count):
        total += weights[k]
    remaining = uniform * total
    last = 0
    for k in range(count):
        if weights[k] > 0:
            last = k
            remaining -= weights[k]
            if remaining < 0:
                break
    return last
