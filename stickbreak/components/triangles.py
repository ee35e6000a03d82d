"""Compiled linear algebra on the lower triangles that whiten a Gaussian.

The d columns fall into independent blocks of p. A block-diagonal lower triangle is stored as a
(d, p) array, whose entry [first + a, c] is entry (a, c) of the block that starts at column
``first``. The functions that work on lanes take one block, padded with zeros.
"""

import math

import numpy as np

from stickbreak.components.operations import inlined, inner
from stickbreak.processes.compiled import Array
from stickbreak.processes.lanes import DOUBLES, four_sums, lane, load, spread_sum, store


@inner
def invert_cholesky(matrix: Array, first: int, size: int) -> float:
    """Replace a block A = L Lᵀ by L⁻¹, and return log |A|."""
    log_det = 0.0
    for a in range(size):
        for c in range(a + 1):
            entry = matrix[first + a, c]
            for t in range(c):
                entry -= matrix[first + a, t] * matrix[first + c, t]
            if c < a:
                matrix[first + a, c] = entry * matrix[first + c, c]
            else:
                # Rounding error must not make a pivot negative.
                pivot = max(entry, 1e-15 * abs(matrix[first + a, a]))
                log_det += math.log(pivot)
                matrix[first + a, a] = 1 / math.sqrt(pivot)
    for a in range(size):
        for c in range(a):
            entry = 0.0
            for t in range(c, a):
                entry += matrix[first + a, t] * matrix[first + t, c]
            matrix[first + a, c] = -entry * matrix[first + a, a]
    return log_det


@inner
def whiten(factor: Array, x: Array, centre: Array, out: Array) -> float:
    """Set out = factor (x − centre), and return its squared length.

    Here and below, a running block start and unsigned indices spare a division and a sign test.
    """
    d, p = factor.shape
    length, first = 0.0, 0
    for j in range(d):
        first = j if j - first == p else first
        y = 0.0
        for c in range(j - first + 1):
            k = np.uint64(first + c)
            y += factor[j, c] * (x[k] - centre[k])
        out[j] = y
        length += y * y
    return length


@inner
def precision_entry(root: Array, j: int, k: int) -> float:
    """Return entry (j, k) of BᵀB, for j ≥ k."""
    p = root.shape[1]
    first = j - j % p
    total = 0.0
    if k >= first:
        for t in range(j, first + p):
            total += root[t, j - first] * root[t, k - first]
    return total


@inner
def pull(root: Array, whitened: Array, j: int) -> float:
    """Return entry j of Bᵀ y, which is Σ⁻¹ (x − μ) when y = B (x − μ)."""
    p = root.shape[1]
    a = j % p
    total = 0.0
    for t in range(j, j - a + p):
        total += root[t, a] * whitened[t]
    return total


@inlined
def whiten_by_lanes(factors: Array, centres: Array, slot: int, vectors: Array) -> float:
    """Set vectors[0] = W (vectors[1] − centre) for one slot, and return its squared length."""
    squares = 0.0 * load(centres, (slot, 0))
    for j in range(0, factors.shape[1], DOUBLES):
        e = load(vectors, (1, j)) - load(centres, (slot, j))
        y0, y1 = load(factors, (slot, j, j)) * e, load(factors, (slot, j + 1, j)) * e
        y2, y3 = load(factors, (slot, j + 2, j)) * e, load(factors, (slot, j + 3, j)) * e
        for k in range(0, j, DOUBLES):
            e = load(vectors, (1, k)) - load(centres, (slot, k))
            y0 += load(factors, (slot, j, k)) * e
            y1 += load(factors, (slot, j + 1, k)) * e
            y2 += load(factors, (slot, j + 2, k)) * e
            y3 += load(factors, (slot, j + 3, k)) * e
        y = four_sums(y0, y1, y2, y3)
        store(vectors, (0, j), y)
        squares += y * y
    return lane(spread_sum(squares), 0)


@inner
def add_rank_one(factor: Array, size: int, gain: float, vectors: Array) -> None:
    """Turn W with WᵀW = A⁻¹ into that of A + g e eᵀ, given y = W e in ``vectors[0]``.

    With t_j = 1 + g Σ_{i<j} y_i², row j becomes (t_j W_j − g y_j Σ_{i<j} y_i W_i) / √(t_j t_{j+1}).
    """
    y, keep, lose = vectors[0], vectors[1], vectors[2]
    before = 1.0
    for j in range(size):
        after = before + gain * y[j] * y[j]
        scale = 1 / math.sqrt(before * after)
        keep[j], lose[j], before = before * scale, gain * y[j] * scale, after
    for k in range(0, size, DOUBLES):
        above = 0.0 * load(factor, (k, k))
        for j in range(k, size):
            row = load(factor, (j, k))
            store(factor, (j, k), keep[j] * row - lose[j] * above)
            above += y[j] * row
