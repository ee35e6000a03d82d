"""What the Gaussian component reads from the data to set its default prior.

Every quantity here moves with a column's origin and unit, so the posterior does too.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stickbreak.components.normality import passes_for_gaussian
from stickbreak.data.cells import place, show, show_all
from stickbreak.data.measurements import Measurements
from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array

#: A value this many spreads from its column's centre is refused: its square drowns all others.
FARTHEST = 1e6
#: Rounding to less than this share of a column's spread changes nothing, and is ignored.
FINEST_STEP = 0.01
#: The square root of a learned scale is never below this share of its column's spread.
LEAST_SCALE = 0.01
#: A table with this many rows for each entry of a covariance, and this many more, gets the
#: weakest prior.
ROWS_PER_ENTRY, FEW_ROWS = 10, 60


class Survey(NamedTuple):
    """For each column: a centre and spread that resist outliers, its step and its heaping.

    Heaping is the share of values that repeat more often than rounding to the step explains.
    """

    centre: Array
    spread: Array
    step: Array
    heaping: Array

    def scale_floor(self, steps: Array) -> Array:
        """Return the least scale of each column. With none, tied values would become a spike."""
        return np.maximum(np.maximum(self.heaping, LEAST_SCALE) * self.spread, steps) ** 2


def survey(data: Measurements) -> Survey:
    """Describe each column, or refuse one from which no prior can be set."""
    if len(data) == 1:
        raise InputError(
            "The data has one row (1 sample), which cannot set the Gaussian's default prior. "
            "Pass more rows, or give mean and scale: sb.Gaussian(mean=..., scale=...)."
        )
    described = [_describe(data, column) for column in range(len(data.columns))]
    centre, spread, step, heaping, distinct = np.array(described).T
    # Whole rows seldom repeat by chance when possible rows far outnumber pairs of rows.
    may_repeat = distinct.max() < (1 - LEAST_SCALE) * len(data)
    if may_repeat and np.log(distinct).sum() > 1.5 * np.log(len(data)):
        heaping = np.maximum(heaping, pd.DataFrame(data.values).duplicated().mean())
    return Survey(centre, spread, np.where(step > FINEST_STEP * spread, step, 0), heaping)


def _describe(data: Measurements, column: int) -> tuple[float, ...]:
    cells = data.values[:, column]
    values = np.sort(cells[~np.isnan(cells)])
    if len(values) == 0 or values[-1] - values[0] <= max(1e-14 * abs(values[0]), 1e-100):
        problem = f"has the same value, {values[0]:g}, throughout" if len(values) else "is empty"
        raise InputError(
            f"Column {show(data.columns[column])} {problem}, so it is constant and cannot tell "
            "clusters apart. Drop it."
        )
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    reach = 2 * (high - low) if high > low else np.inf
    tamed = np.clip(values, middle - reach, middle + reach)
    centre, spread = tamed.mean(), tamed.std()
    if max(values[-1] - centre, centre - values[0]) > FARTHEST * spread:
        row = int(np.nanargmax(np.abs(cells - centre)))
        raise InputError(
            f"The value at {place(data.rows, data.columns, row, column)} is {cells[row]:g}, more "
            f"than {FARTHEST:,.0f} times the column's spread from its centre. If it marks a gap, "
            "use NaN. Otherwise drop the row, or take logarithms."
        )
    gaps = np.diff(values)
    breaks = np.flatnonzero(gaps > 1e-9 * spread)
    counts = np.diff(breaks, prepend=-1, append=len(values) - 1)
    step = (_tied_step(gaps[breaks], counts) or _step(gaps[breaks])) if counts.max() > 1 else 0.0
    adjacent = gaps[breaks] < 1.5 * step
    neighbours = np.append(adjacent * counts[1:], 0) + np.append(0, adjacent * counts[:-1])
    heaped = np.maximum(counts - 1 - 2 * neighbours, 0).sum()
    return centre, spread, step, heaped / len(values), len(counts)


def _tied_step(gaps: Array, counts: Array) -> float:
    """Return the mean gap between much-repeated values if those are about evenly spaced, or 0.

    That finds a grid that was rounded again, as when inches become metres to two decimals.
    """
    ties = np.minimum(counts[1:], counts[:-1]) - 1
    if ties.sum() < counts.sum() / 2:
        return 0.0
    mean = np.average(gaps, weights=ties)
    near = np.abs(gaps / mean - 1) < 0.4
    is_even = ties[near].sum() > 0.9 * ties.sum()
    return float(np.average(gaps[near], weights=ties[near])) if is_even else 0.0


def _step(gaps: Array) -> float:
    """Return the step of the grid that the gaps between distinct values lie on, or 0."""
    for candidate in np.quantile(gaps, [0.25, 0], method="lower"):
        multiples = np.maximum(np.round(gaps / candidate), 1)
        on_grid = np.abs(gaps / candidate - multiples) < 0.11
        if (on_grid | (multiples > 4)).mean() > 0.85 and on_grid.mean() > 0.55:
            return gaps[on_grid].sum() / multiples[on_grid].sum()
    return 0.0


class Shrinkage(NamedTuple):
    """How the default prior leans towards one cluster with independent columns."""

    extra_dof: float = 0.0
    #: The floor of scale / (dof × the column's variance), and its prior mean above the floor.
    least: float = 0.0
    share: float = 0.25
    #: The prior mean of ``mean_precision`` above its floor.
    precision: float = 0.1


def shrinkage(data: Measurements, found: Survey, block: int) -> Shrinkage:
    """Firm up the prior if rows are few for the covariances, as far as the correlations allow.

    Under the weakest prior, one cluster would pay more to learn its covariance than noise pays to
    be cut into pieces. So dof rises by 2t, where t best explains the table as one cluster. If the
    table also passes for one Gaussian, the scale stays near the best one for that, and every
    cluster pays more for its mean.
    """
    n, d = data.values.shape
    enough = ROWS_PER_ENTRY * d * block
    if n >= enough + FEW_ROWS:
        return Shrinkage()
    standard = (data.values - found.centre) / found.spread
    singular = np.linalg.svdvals(np.nan_to_num(standard))
    if passes_for_gaussian(standard):
        t, share = _best_for_one_cluster(singular, n, d, (enough + FEW_ROWS) / n - 1)
        return Shrinkage(2 * t, share / 2, share / 2, 0.003)
    t, _ = _best_for_one_cluster(singular, n, d, max(enough / n - 1, 0))
    return Shrinkage(2 * t, share=(1 + t) / (4 + t))


def _best_for_one_cluster(singular: Array, n: int, d: int, most: float) -> tuple[float, float]:
    """Return the t ≤ most and s that maximise the table's marginal likelihood as one cluster.

    The prior has dof = d + 2 + 2t, and a scale of s × dof for each standardised column.
    """
    from scipy.special import gammaln

    strengths, shares = most * np.linspace(0, 1, 21) ** 2, np.geomspace(0.01, 1.5, 40)
    dof = d + 2 + 2 * strengths[:, None]
    psi, halves = dof * shares, (dof - np.arange(d)) / 2
    misfits = n * d * np.log(psi) + (dof + n) * np.log1p(singular**2 / psi[..., None]).sum(axis=-1)
    gammas = (gammaln(halves + n / 2) - gammaln(halves)).sum(axis=1, keepdims=True)
    best = np.unravel_index((gammas - misfits / 2).argmax(), psi.shape)
    return float(strengths[best[0]]), float(shares[best[1]])


def require_near_prior(data: Measurements, mean: Array, width: Array) -> None:
    """Refuse a value whose square leaves no digits for a fixed scale of ``width`` squared."""
    for row, column in np.argwhere(np.abs(data.values - mean) > 10 * FARTHEST * width)[:1]:
        raise InputError(
            f"The value at {place(data.rows, data.columns, row, column)} is "
            f"{data.values[row, column]:g}, more than {10 * FARTHEST:,.0f} times the square root "
            "of scale from the prior mean. Give mean and scale in the data's units, or omit them."
        )


def require_independent_columns(data: Measurements, found: Survey) -> None:
    """Refuse a column that others determine: every cluster would have no width across it."""
    complete = data.values[~np.isnan(data.values).any(axis=1)]
    if len(complete) <= len(data.columns) + 1:
        return
    complete -= complete.mean(axis=0)
    complete /= found.spread * np.sqrt(len(complete))
    triangle = np.linalg.qr(complete, mode="r")
    varies = np.linalg.norm(triangle, axis=0) > 1e-3
    for column in np.flatnonzero(varies & (np.abs(np.diag(triangle)) < 1e-5))[:1]:
        slopes = np.linalg.lstsq(triangle[:column, :column], triangle[:column, column])[0]
        raise InputError(
            f"Column {show(data.columns[column])} is collinear with "
            f"{show_all(data.columns[:column][np.abs(slopes) > 1e-4])}: they determine it exactly, "
            "so no full covariance fits. Drop it, or use sb.Gaussian(covariance='diag')."
        )
