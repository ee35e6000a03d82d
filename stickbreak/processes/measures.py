"""The Pólya urn, and random measures from a Dirichlet or Pitman-Yor process and its posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stickbreak.errors import InputError
from stickbreak.limits import positive_number, require_memory, whole_number
from stickbreak.processes.arguments import (
    Floats,
    Seed,
    Size,
    as_alpha,
    as_pitman_yor,
    as_shape,
    require_all,
)
from stickbreak.processes.dirichlet import dirichlet_mean, draw_dirichlet
from stickbreak.processes.restaurant import draw_restaurant
from stickbreak.processes.sticks import draw_sticks


def draw_urn(
    n: int, alpha: ArrayLike, size: Size = None, *, random_seed: Seed = None
) -> NDArray[np.int64]:
    """Draw ``n`` balls from a Pólya urn, returning each with one more of its colour.

    The urn starts with ``alpha[k]`` balls of colour k, which need not be whole. The counts are
    Dirichlet-multinomial, and their shares tend to a draw from Dir(alpha).

    Returns
    -------
    array of shape ``(*size, n)``
        The colours in the order drawn, numbered from 0.
    """
    alpha = as_alpha(alpha)
    if alpha.ndim != 1:
        raise InputError(f"alpha must hold one number per colour, not have shape {alpha.shape}.")
    rng = np.random.default_rng(random_seed)
    # Drawing an added ball is joining its table; drawing an original one opens a new table.
    tables = draw_restaurant(n, alpha.sum(), size, random_seed=rng)
    require_memory(3 * tables.nbytes, "The urn", "Lower n or size.")
    shape = (*as_shape(size), int(tables.max(initial=0)) + 1)
    colours = rng.choice(len(alpha), shape, p=dirichlet_mean(alpha))
    return np.take_along_axis(colours, tables, axis=-1)


@dataclass(frozen=True, eq=False)
class DiscreteMeasure:
    """A distribution on finitely many atoms, as :func:`draw_dirichlet_process` returns it.

    Attributes
    ----------
    atoms : array of shape (n_atoms, ...)
    weights : array of shape (n_atoms,)
        They sum to 1.
    leftover : float
        The truncation error: the weight of all later atoms, which is lumped on the last one.
    """

    atoms: NDArray[Any]
    weights: Floats
    leftover: float

    def cdf(self, x: ArrayLike) -> Floats:
        """Return the weight of the atoms at or below each ``x``."""
        if self.atoms.ndim != 1:
            raise InputError(f"cdf needs scalar atoms, but these have shape {self.atoms.shape}.")
        order = np.argsort(self.atoms)
        below = np.cumulative_sum(self.weights[order], include_initial=True)
        return below[np.searchsorted(self.atoms[order], x, side="right")]

    def draw(self, size: Size = None, *, random_seed: Seed = None) -> NDArray[Any]:
        """Draw atoms with probability equal to their weights."""
        rng = np.random.default_rng(random_seed)
        return self.atoms[rng.choice(len(self.weights), as_shape(size), p=self.weights)]


def _break_until(
    rng: np.random.Generator, alpha: float, discount: float, tolerance: float, max_atoms: int
) -> Floats:
    """Return pieces of a unit stick and then its leftover, once that is within ``tolerance``."""
    weights = np.ones(1)
    while weights[-1] > tolerance and len(weights) < max_atoms:
        broken = len(weights) - 1
        more = min(broken + 32, max_atoms - len(weights))
        rest = draw_sticks(more, alpha + broken * discount, discount=discount, random_seed=rng)
        weights = np.append(weights[:-1], weights[-1] * rest)
    return weights


def _draw_atoms(base: Any, rng: np.random.Generator, n: int) -> NDArray[Any]:
    if hasattr(base, "rvs"):
        # SciPy's multivariate distributions drop the leading axis of a single draw.
        return np.asarray(base.rvs(size=max(n, 2), random_state=rng))[:n]
    if not callable(base):
        raise InputError(f"base must be a SciPy distribution or a function of (rng, n): {base!r}.")
    atoms = np.asarray(base(rng, n))
    if atoms.shape[:1] != (n,):
        raise InputError(f"base(rng, {n}) must give {n} atoms, but gave shape {atoms.shape}.")
    return atoms


def draw_dirichlet_process(
    alpha: float,
    base: Callable[[np.random.Generator, int], ArrayLike] | Any,
    *,
    observed: ArrayLike | None = None,
    discount: float = 0.0,
    tolerance: float = 1e-8,
    max_atoms: int = 100_000,
    random_seed: Seed = None,
) -> DiscreteMeasure:
    """Draw a distribution G ~ DP(alpha, base), or from its posterior given draws from G.

    Given k distinct values seen N_j times, their weights and the rest are
    Dir(N_1 − d, …, N_k − d, α + k d), and the rest is shared out by a process with
    concentration α + k d. With a discount, this needs a base without atoms of its own.

    Parameters
    ----------
    alpha : float
        The total concentration. Larger values keep G closer to the base.
    base : frozen SciPy distribution, or function
        G's mean. A function is called as ``base(rng, n)`` and returns n atoms.
    observed : array of shape (N, ...), optional
        Draws from G on which to condition.
    discount : float
        Pitman-Yor's d, from 0 to below 1.
    tolerance, max_atoms
        G has infinitely many atoms. Breaking stops when the unbroken weight is below
        ``tolerance`` or at ``max_atoms`` new atoms, and the result reports it as ``leftover``.
    random_seed : int or numpy.random.Generator, optional

    Examples
    --------
    >>> g = draw_dirichlet_process(5, lambda rng, n: rng.normal(size=n), random_seed=1)
    >>> g.leftover < 1e-8
    True
    """
    alpha, discount = as_pitman_yor(alpha, discount)
    tolerance = positive_number("tolerance", tolerance)
    max_atoms = whole_number("max_atoms", max_atoms)
    rng = np.random.default_rng(random_seed)
    seen = np.atleast_1d([] if observed is None else observed)
    if seen.dtype.kind == "f":
        require_all("observed", seen, np.isfinite(seen), "finite")
    values, counts = np.unique(seen, axis=0 if seen.ndim > 1 else None, return_counts=True)
    alpha += len(values) * discount
    weights = _break_until(rng, alpha, discount, tolerance, max_atoms)
    atoms = _draw_atoms(base, rng, len(weights))
    if len(values):
        if values.shape[1:] != atoms.shape[1:]:
            raise InputError(
                f"Each observation has shape {values.shape[1:]}, "
                f"but the base's atoms have shape {atoms.shape[1:]}."
            )
        shares = draw_dirichlet(np.append(counts - discount, alpha), random_seed=rng)
        atoms = np.concatenate([values, atoms])
        weights = np.append(shares[:-1], shares[-1] * weights)
    return DiscreteMeasure(atoms, weights, float(weights[-1]))
