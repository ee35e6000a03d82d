"""The Dirichlet-multinomial likelihood of a sparse table, compiled.

With a^(x) = Γ(a + x) / Γ(a), a row of counts x with total n has

    log p(x | α) = log (n! / Π x_j!) + Σ_j log α_j^(x_j) − log (Σ_j α_j)^(n).

A zero count adds nothing, and equal counts of one category under one α are one term.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stickbreak.processes.compiled import Array, compiled, kernel
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.multinomial import log_coefficients

#: Columns of a table that `fill_rising` writes.
VALUE, SLOPE, BEND = 0, 1, 2

#: Stirling's series, as far as it is taken here, is good to 1e-11 from this argument on.
_STIRLING_FROM = 8.0


class Terms(NamedTuple):
    """The distinct terms of a table whose rows fall into groups that share one α.

    A cell is a (group, category) with any count; a table with one group has one for every
    category. The terms are each cell's distinct counts, in rising order, and after them the
    distinct row totals, which form one last cell.
    """

    group_start: Array  #: the first cell of each group
    category: Array  #: of each cell
    cell_start: Array  #: the first term of each cell
    counts: Array  #: of each term
    repeats: Array  #: how many rows have each term
    row_start: Array  #: the first non-zero entry of each row
    entry_term: Array  #: the term of each non-zero entry
    total_term: Array  #: the term of each row's total
    log_coefficient: Array  #: each row's log multinomial coefficient


def collect_terms(matrix: csr_array, groups: Array | None = None) -> Terms:
    """Return the terms of a validated table. ``groups`` numbers the rows' groups from 0."""
    n_rows, n_categories = matrix.shape
    groups = np.zeros(n_rows, dtype=np.int64) if groups is None else groups.astype(np.int64)
    n_groups = int(groups.max()) + 1
    rows = np.repeat(np.arange(n_rows), np.diff(matrix.indptr))
    totals = matrix.sum(axis=1, dtype=float)
    cell = np.append(
        groups[rows] * n_categories + matrix.indices, [n_groups * n_categories] * n_rows
    )
    values, rank = np.unique(np.append(matrix.data, totals), return_inverse=True)
    cells = np.arange(n_categories + 1)
    if n_groups > 1:
        cells, cell = np.unique(cell, return_inverse=True)
    keys, term, repeats = np.unique(
        cell * len(values) + rank, return_inverse=True, return_counts=True
    )
    return Terms(
        group_start=np.searchsorted(cells, np.arange(n_groups + 1) * n_categories),
        category=cells[:-1] % n_categories,
        cell_start=np.searchsorted(keys, np.arange(len(cells) + 1) * len(values)),
        counts=values[keys % len(values)],
        repeats=repeats.astype(float),
        row_start=matrix.indptr.astype(np.int64),
        entry_term=term[: len(rows)],
        total_term=term[len(rows) :],
        log_coefficient=log_coefficients(matrix),
    )


@compiled(inline="always")
def _stirling_tails(z: float) -> tuple[float, float, float]:
    """Return what log Γ(z), ψ(z) and ψ'(z) add to (z − ½) log z − z + ½ log 2π, log z and 1/z."""
    r = 1 / z
    s = r * r
    return (
        r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680)))),
        -0.5 * r - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240)))),
        s * (0.5 + r * (1 / 6 - s * (1 / 30 - s * (1 / 42)))),
    )


@compiled(inline="always")
def fill_rising(log_a: float, count: Array, first: int, last: int, out: Array) -> None:
    """Write log a^(x) and its derivatives to ``out``, for the rising counts x in [first, last).

        value = Σ_m log (a + m),   slope = Σ_m a / (a + m),   bend = Σ_m a² / (a + m)²,

    over m < x, so that d value / d log a = slope and d slope / d log a = slope − bend. The first
    few factors are multiplied out. The rest is a difference of Stirling series, taken term by
    term so that nothing cancels however large a is.
    """
    if first == last:
        return
    a = math.exp(log_a)
    t = first
    if count[t] == 0:
        out[t, VALUE] = out[t, SLOPE] = out[t, BEND] = 0.0
        t += 1
    done, product, value, slope, bend = 1.0, 1.0, log_a, 1.0, 1.0
    while t < last:
        if count[t] == done:
            out[t, VALUE] = value + math.log(product) if done > 1 else value
            out[t, SLOPE], out[t, BEND] = slope, bend
            t += 1
        elif a + done < _STIRLING_FROM:
            ratio = a / (a + done)
            product *= a + done
            slope += ratio
            bend += ratio * ratio
            done += 1
        else:
            break
    if t == last:
        return
    base = a + done
    value += math.log(product)
    log_base = math.log(base)
    base_value, base_slope, base_bend = _stirling_tails(base)
    for u in range(t, last):
        more = count[u] - done
        z = base + more
        growth = math.log1p(more / base) if base > 1e3 else math.log(z) - log_base
        tail_value, tail_slope, tail_bend = _stirling_tails(z)
        out[u, VALUE] = value + (z - 0.5) * growth + more * (log_base - 1) + tail_value - base_value
        out[u, SLOPE] = slope + a * (growth + tail_slope - base_slope)
        out[u, BEND] = bend + a * a * (more / (base * z) + base_bend - tail_bend)


@kernel
def fill_group(terms: Terms, group: int, log_shares: Array, log_total: float, out: Array) -> None:
    """Write the terms of one group's cells, for log α = log_total + log_shares."""
    count, start, category = terms.counts, terms.cell_start, terms.category
    for cell in range(terms.group_start[group], terms.group_start[group + 1]):
        fill_rising(
            log_total + log_shares[category[cell]], count, start[cell], start[cell + 1], out
        )


@kernel
def fill_totals(terms: Terms, log_total: float, out: Array) -> None:
    """Write the terms of the row totals."""
    fill_rising(log_total, terms.counts, terms.cell_start[-2], terms.cell_start[-1], out)


@compiled(inline="always")
def row_log_pmf(terms: Terms, row: int, table: Array) -> float:
    """Return the log probability of one row, from a filled table of terms."""
    total = terms.log_coefficient[row] - table[terms.total_term[row], VALUE]
    for entry in range(terms.row_start[row], terms.row_start[row + 1]):
        total += table[terms.entry_term[entry], VALUE]
    return total


@kernel
def fill_table(terms: Terms, log_shares: Array, log_total: float, out: Array) -> None:
    """Write every term of a table whose rows form one group."""
    fill_group(terms, 0, log_shares, log_total, out)
    fill_totals(terms, log_total, out)


@kernel
def _fill_log_pmf(terms: Terms, log_shares: Array, log_totals: Array, out: Array) -> None:
    table = np.empty((len(terms.counts), 3))
    for m in range(len(log_totals)):
        fill_table(terms, log_shares[m], log_totals[m], table)
        for row in range(len(out)):
            out[row, m] = row_log_pmf(terms, row, table)


def log_pmf(matrix: csr_array, proportions: Array, concentration: Array) -> Array:
    """Return log p(row | α = concentration × proportions), shaped (rows, len(concentration))."""
    out = np.empty((matrix.shape[0], len(concentration)))
    log_shares = np.log(np.maximum(proportions, np.finfo(float).tiny), order="C")
    _fill_log_pmf(collect_terms(matrix), log_shares, np.log(concentration), out)
    return out


def draw_rows(rng: np.random.Generator, alpha: Array, totals: Array) -> Array:
    """Draw Dirichlet-multinomial counts, for ``alpha`` (..., category) and ``totals`` (...)."""
    shape = np.broadcast_shapes(alpha.shape, (*np.shape(totals), 1))
    positive = np.broadcast_to(np.maximum(alpha, 1e-300), shape)
    return rng.multinomial(totals, draw_dirichlet(positive, random_seed=rng))
