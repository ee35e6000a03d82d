"""One partition that stands for many: the least expected variation of information.

With f(n) = n log n, the variation of information between partitions c and z of N rows is

    VI(c, z) = [Σ_k f(n_k) + Σ_j f(m_j) − 2 Σ_jk f(n_jk)] / N,

where n_k and m_j are their clusters' sizes and n_jk counts the rows in both. The search
works on those overlap tables, never on rows × rows. A row may stand for several, by a
whole-number ``multiplicity``.

References
----------
Wade and Ghahramani (2018), Bayesian cluster analysis: point estimation and credible balls.
"""

import numpy as np

from stickbreak.diagnostics.relabel import by_size
from stickbreak.processes.compiled import Array, kernel

#: Table look-ups in one pass over the rows, which bounds the draws that the search consults.
_PASS_BUDGET = 8_000_000
_MOST_DRAWS = 1_000
_STARTS = 4
#: A cluster that a smaller share of the draws hold is disbanded.
_LEAST_HELD = 0.2
_TOLERANCE = 1e-7


def spaced(total: int, most: int) -> Array:
    """Return up to ``most`` positions spread evenly over ``range(total)``."""
    count = max(1, min(total, most))
    return (2 * np.arange(count) + 1) * total // (2 * count)


def overlaps(
    assignments: Array, labels: Array, multiplicity: Array, shape: tuple[int, int]
) -> Array:
    """Return n[s, j, k], the rows in cluster j of draw s and in cluster k of ``labels``."""
    tables = np.zeros((len(assignments), *shape), dtype=np.int64)
    _tally(
        np.ascontiguousarray(assignments, np.int32), labels.astype(np.int64), multiplicity, tables
    )
    return tables


def distances(tables: Array) -> Array:
    """Return the variation of information, in nats, of each overlap table (draw, j, k)."""
    margins = _n_log_n(tables.sum(axis=1)).sum(axis=1) + _n_log_n(tables.sum(axis=2)).sum(axis=1)
    return np.maximum(margins - 2 * _n_log_n(tables).sum(axis=(1, 2)), 0) / tables[0].sum()


def coclustering(assignments: Array) -> Array:
    """Return the share of ``assignments`` (draw, row) in which each two rows are together.

    This alone is rows × rows. For many rows it consults fewer draws, but at least 200.
    """
    rows, slots = assignments.shape[1], np.arange(assignments.max() + 1)
    draws = assignments[spaced(len(assignments), max(200, 10**9 // rows**2))]
    together = np.zeros((rows, rows))
    step = max(1, 2048 // len(slots))
    for first in range(0, len(draws), step):
        seated = draws[first : first + step, None] == slots[:, None]
        members = seated[seated.any(axis=2)].astype(np.float32)
        together += members.T @ members
    together /= len(draws)
    return together


def representative(assignments: Array, multiplicity: Array) -> Array:
    """Return the partition of least mean VI to ``assignments`` (draw, row), largest cluster first.

    The search is local: it moves single rows and merges clusters, starting from a few of the
    draws and from one cluster, and keeps the best end point.
    """
    draws, slots, f = _consulted(assignments, multiplicity)
    starts = [np.zeros(draws.shape[1], np.int64), *draws[spaced(len(draws), _STARTS)]]
    ends = [_descend(draws, start, multiplicity, slots, f) for start in starts]
    return _numbered(min(ends, key=lambda end: end[0])[1], multiplicity)


def prune(assignments: Array, multiplicity: Array, labels: Array, most: float) -> Array:
    """Disband clusters that the draws hardly ever hold, and the rarest until ``most`` are left.

    The least VI leaves a row alone when it is torn between clusters, though it is never alone in a
    draw. A draw holds a cluster if that has the most rows of one of the draw's own. A disbanded
    cluster's rows go where they add the least VI.
    """
    draws, slots, f = _consulted(assignments, multiplicity)
    while True:
        labels = _numbered(labels, multiplicity)
        count = labels.max() + 1
        tables = overlaps(draws, labels, multiplicity, (slots, count))
        leads = (tables.argmax(axis=2)[..., None] == np.arange(count)) & (tables > 0)
        held = leads.any(axis=1).mean(axis=0)
        rarest = held.argmin()
        if count == 1 or (count <= most and held[rarest] >= _LEAST_HELD):
            return labels
        rows = np.flatnonzero(labels == rarest)
        moved, sizes = labels[rows], tables[0].sum(axis=0)
        _move_rows(draws.T[rows], moved, multiplicity[rows], tables, sizes, f, int(rarest))
        labels[rows] = moved


def _consulted(assignments: Array, multiplicity: Array) -> tuple[Array, int, Array]:
    """Return the draws that a search can afford, their number of slots, and a table of f."""
    slots, rows = int(assignments.max()) + 1, assignments.shape[1]
    most = min(_MOST_DRAWS, max(16, _PASS_BUDGET // (max(rows, slots) * slots)))
    draws = np.ascontiguousarray(assignments[spaced(len(assignments), most)], np.int32)
    return draws, slots, _n_log_n(np.arange(2 * multiplicity.sum() + 1))


def _numbered(labels: Array, multiplicity: Array) -> Array:
    return np.argsort(by_size(np.bincount(labels, multiplicity)))[labels]


def _n_log_n(counts: Array) -> Array:
    return counts * np.log(np.maximum(counts, 1))


def _descend(
    draws: Array, start: Array, multiplicity: Array, slots: int, f: Array
) -> tuple[float, Array]:
    """Improve a partition until no move helps. Return its loss, less a constant, and itself."""
    by_row = np.ascontiguousarray(draws.T)
    labels = start
    while True:
        labels = np.unique(labels, return_inverse=True)[1]
        # The last column is an empty cluster, for a row to open.
        tables = overlaps(draws, labels, multiplicity, (slots, int(labels.max()) + 2))
        sizes = tables[0].sum(axis=0)
        if _move_rows(by_row, labels, multiplicity, tables, sizes, f, -1):
            continue
        change = f[sizes[:, None] + sizes] - f[sizes][:, None] - f[sizes]
        _subtract_shared(tables, f, change)
        first, second = np.unravel_index(np.triu(change, 1).argmin(), change.shape)
        if first >= second or change[first, second] > -_TOLERANCE:
            return f[sizes].sum() - 2 * f[tables].sum() / len(draws), labels
        labels[labels == second] = first


@kernel
def _tally(assignments: Array, labels: Array, multiplicity: Array, tables: Array) -> None:
    for s in range(len(assignments)):
        for i in range(len(labels)):
            tables[s, assignments[s, i], labels[i]] += multiplicity[i]


@kernel
def _move_rows(
    by_row: Array,
    labels: Array,
    multiplicity: Array,
    tables: Array,
    sizes: Array,
    f: Array,
    barred: int,
) -> int:
    """Move each row to its best cluster other than ``barred``, and count the moves.

    A row of multiplicity w costs Δf(n_k) − 2 mean_s Δf(n_sjk) in cluster k, where j is its
    cluster in draw s and Δf(n) = f(n + w) − f(n).
    """
    n_draws, _, n_clusters = tables.shape
    shared = np.empty(n_clusters)
    moves = 0
    for i in range(len(labels)):
        own, w = labels[i], multiplicity[i]
        sizes[own] -= w
        for k in range(n_clusters):
            shared[k] = 0.0
        for s in range(n_draws):
            j = by_row[i, s]
            tables[s, j, own] -= w
            for k in range(n_clusters):
                shared[k] += f[tables[s, j, k] + w] - f[tables[s, j, k]]
        best, least = own, np.inf
        for k in range(n_clusters):
            cost = f[sizes[k] + w] - f[sizes[k]] - 2 * shared[k] / n_draws
            cost -= _TOLERANCE * w * (k == own)
            if cost < least and k != barred:
                best, least = k, cost
        for s in range(n_draws):
            tables[s, by_row[i, s], best] += w
        sizes[best] += w
        labels[i] = best
        moves += best != own
    return moves


@kernel
def _subtract_shared(tables: Array, f: Array, change: Array) -> None:
    """Subtract 2 mean_s Σ_j [f(a + b) − f(a) − f(b)] from each pair's cost of merging."""
    n_draws, n_slots, n_clusters = tables.shape
    for s in range(n_draws):
        for j in range(n_slots):
            for first in range(n_clusters):
                a = tables[s, j, first]
                if a > 0:
                    for second in range(first + 1, n_clusters):
                        b = tables[s, j, second]
                        change[first, second] -= 2 * (f[a + b] - f[a] - f[b]) / n_draws
