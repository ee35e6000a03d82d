"""Collapsed variational updates for topic models (CVB0; Asuncion, Welling, Smyth & Teh 2009).

Each non-zero cell (d, w) holds a distribution γ over topics, and the count tables hold expected
counts. An update is the Gibbs conditional with one token's γ taken out of those counts:

    γ_k ∝ (n_dk − γ_k + α_k) (n_wk − γ_k + η_wk) / (n_k − γ_k + Σ_v η_vk).

A document's cells are all updated from the same n_dk, so none waits for another. Everything is
float32, in rows padded with topics whose α is zero.
"""

import math
from typing import NamedTuple

import numpy as np

from stickbreak.inference.kernels.topic_dense import Priors
from stickbreak.processes.compiled import Array, digamma, kernel
from stickbreak.processes.lanes import (
    LANES,
    inlined,
    lane,
    larger,
    load,
    prefetch,
    repeat,
    spread_sum,
    store,
)

#: Keeps a sum of weights positive when every one of them has underflowed.
_TINY = 1e-36
#: How many cells ahead a word's row is fetched from memory.
_AHEAD = 4
#: A stretched step leaves at least this share of what a plain one would, so γ stays positive.
_LEAST_OF_AIM = 0.25


class Cells(NamedTuple):
    """A CSR matrix of documents by words, as uint32 arrays."""

    starts: Array
    words: Array
    counts: Array


class Expected(NamedTuple):
    """The expected counts n_dk, n_wk and n_k."""

    document_topic: Array
    word_topic: Array
    totals: Array


@inlined
def _span(cells: Cells, first: int, end: int) -> range:
    return range(np.uint64(cells.starts[first]), np.uint64(cells.starts[end]))


@inlined
def _normalise(
    cells: Cells, d: int, gamma: Array, base: np.uint64, sums: Array, counts: Array
) -> float:
    """Divide a document's weights by their ``sums``, recount n_d, and return its squared change."""
    squares = repeat(0)
    for k in range(0, gamma.shape[1], LANES):
        total = repeat(0)
        for i in _span(cells, d, d + 1):
            row = i - base
            share = load(gamma, (row, k)) / sums[row]
            store(gamma, (row, k), share)
            total += share * cells.counts[i]
        change = total - load(counts, (d, k))
        squares += change * change
        store(counts, (d, k), total)
    return lane(spread_sum(squares), 0)


@kernel
def add_cells(cells: Cells, first: int, end: int, gamma: Array, word_topic: Array) -> None:
    """Add to n_wk the cells of documents ``first`` to ``end``, whose γ start at row 0."""
    base = np.uint64(cells.starts[first])
    for i in _span(cells, first, end):
        word, count = cells.words[i], cells.counts[i]
        for k in range(0, gamma.shape[1], LANES):
            added = load(gamma, (i - base, k)) * count
            store(word_topic, (word, k), load(word_topic, (word, k)) + added)


@kernel
def fold_documents(
    cells: Cells,
    first: int,
    end: int,
    phi: Array,
    alpha: Array,
    gamma: Array,
    counts: Array,
    steps: int,
    tolerance: float,
) -> None:
    """Iterate γ_k ∝ (n_dk − γ_k + α_k) φ_wk in documents ``first`` to ``end``, with φ fixed.

    A document stops after ``steps`` steps, or once its shares move by less than ``tolerance``.
    ``counts`` is n_dk, and starts at zero. ``gamma`` is left holding these cells, from row 0.
    """
    width, base, sums = len(alpha), np.uint64(cells.starts[first]), np.empty(len(gamma), np.float32)
    for d in range(first, end):
        length = 0.0
        for i in _span(cells, d, d + 1):
            length += cells.counts[i]
            for k in range(0, width, LANES):
                prefetch(phi, (cells.words[i], k))
                store(gamma, (i - base, k), 0)
        for _ in range(steps):
            for i in _span(cells, d, d + 1):
                word, row, total = cells.words[i], i - base, repeat(_TINY)
                for k in range(0, width, LANES):
                    others = larger(load(counts, (d, k)) - load(gamma, (row, k)), 0)
                    weight = (others + load(alpha, (k,))) * load(phi, (word, k))
                    store(gamma, (row, k), weight)
                    total += weight
                sums[row] = lane(spread_sum(total), 0)
            if _normalise(cells, d, gamma, base, sums, counts) <= (tolerance * length) ** 2:
                break


@kernel
def update_documents(
    cells: Cells,
    first: int,
    end: int,
    gamma: Array,
    expected: Expected,
    priors: Priors,
    in_place: bool,
    stretch: float = 1.0,
) -> Array:
    """Update n_dk and γ, which starts at row 0, in documents ``first`` to ``end``.

    With ``in_place``, n_wk and n_k follow each change. A ``stretch`` above 1 moves γ that many
    times as far (over-relaxation), which reaches the same fixed points in fewer passes. The result
    is each cell's sum of weights: its word's leave-one-out probability × Σ_k (n_dk − γ_k + α_k).
    """
    document_topic, word_topic, totals = expected
    alpha, eta, eta_row, eta_totals = priors
    width, base, last = len(alpha), np.uint64(cells.starts[first]), np.uint64(len(cells.words) - 1)
    sums = np.empty(cells.starts[end] - cells.starts[first], np.float32)
    weights, recounted = np.empty(width, np.float32), np.zeros(width, np.float32)
    for d in range(first, end):
        for i in _span(cells, d, d + 1):
            word, row, count, total = cells.words[i], i - base, cells.counts[i], repeat(_TINY)
            ahead, prior = cells.words[min(i + np.uint64(_AHEAD), last)], eta_row[word]
            for k in range(0, width, LANES):
                prefetch(word_topic, (ahead, k))
                own = load(gamma, (row, k))
                weight = (
                    (load(document_topic, (d, k)) - own + load(alpha, (k,)))
                    * (larger(load(word_topic, (word, k)) - own, 0) + load(eta, (prior, k)))
                    / (larger(load(totals, (k,)) - own, 0) + load(eta_totals, (k,)))
                )
                store(weights, (k,), weight)
                total += weight
            total = spread_sum(total)
            sums[row], scale = lane(total, 0), 1 / total
            for k in range(0, width, LANES):
                own, aim = load(gamma, (row, k)), load(weights, (k,)) * scale
                share = larger(aim + (aim - own) * (stretch - 1), aim * _LEAST_OF_AIM)
                store(gamma, (row, k), share)
                store(recounted, (k,), load(recounted, (k,)) + share * count)
                if in_place:
                    change = (share - own) * count
                    store(word_topic, (word, k), load(word_topic, (word, k)) + change)
        for k in range(0, width, LANES):
            if in_place:
                change = load(recounted, (k,)) - load(document_topic, (d, k))
                store(totals, (k,), load(totals, (k,)) + change)
            store(document_topic, (d, k), load(recounted, (k,)))
            store(recounted, (k,), 0)
    return sums


@kernel
def prior_gradient(counts: Array, prior: Array, prior_row: Array) -> Array:
    """Return each column's Σ ψ(n + a) − ψ(a), over expected counts n with pseudo-counts a.

    A count of 2.3 is taken as 2 or 3 with that mean. Putting 2.3 into ψ itself would count a
    trace of a token almost as a whole one, and drive the prior far too high.
    """
    sums = np.zeros(prior.shape[1])
    for row in range(len(counts)):
        for k in range(len(sums)):
            count, a = max(counts[row, k], 0), prior[prior_row[row], k]
            whole = np.floor(count)
            sums[k] += (count - whole) / (whole + a)
            if whole > 0:
                sums[k] += digamma(whole + a) - digamma(a) if whole > 1 else 1 / a
    return sums


@kernel
def document_log_likelihood(cells: Cells, theta: Array, phi: Array) -> Array:
    """Return Σ_w n_dw log Σ_k θ_dk φ_wk for each document, in double precision."""
    totals = np.zeros(len(theta))
    for d in range(len(theta)):
        for i in range(np.uint64(cells.starts[d]), np.uint64(cells.starts[d + 1])):
            probability = 0.0
            for k in range(theta.shape[1]):
                probability += theta[d, k] * phi[cells.words[i], k]
            totals[d] += cells.counts[i] * math.log(probability)
    return totals
