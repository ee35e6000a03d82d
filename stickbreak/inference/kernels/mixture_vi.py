"""The passes of variational inference for a mixture. Its clusters fill the first slots.

With each q(θ_k) at its optimum, the bound is a sum over clusters of a *score*, the log marginal
likelihood of the cluster's expected statistics plus the entropy of its share of the rows, and a
term for the weights.
"""

import math
from typing import Any

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import inner
from stickbreak.components.reference import refer
from stickbreak.inference.kernels.mixture_draft import NEWCOMERS, blank_draft, deal, fill
from stickbreak.inference.kernels.mixture_split_merge import sum_stats
from stickbreak.processes.compiled import Array, kernel

#: A share this far below a row's largest, in logs, is set to 0. The bound remains a bound.
_CUTOFF = -12.0


@inner
def _expect(state: Any, slots: Array) -> None:
    for slot in slots:
        op.refresh(state, slot)
        op.expect_cluster(state, slot)


@inner
def _share_out(
    block: Array, b: int, log_weights: Array, active: Array, shares: Array, logs: Array
) -> tuple[int, int]:
    """List row b's clusters with their shares r and log r. Return how many, and the likeliest."""
    best, likeliest = -math.inf, 0
    for slot in range(len(log_weights)):
        if block[slot, b] + log_weights[slot] > best:
            best, likeliest = block[slot, b] + log_weights[slot], slot
    count, total = 0, 0.0
    for slot in range(len(log_weights)):
        log_share = block[slot, b] + log_weights[slot] - best
        if log_share > _CUTOFF:
            active[count], logs[count], shares[count] = slot, log_share, math.exp(log_share)
            total += shares[count]
            count += 1
    if count > 1:
        log_total = math.log(total)
        for a in range(count):
            shares[a] /= total
            logs[a] -= log_total
    return count, likeliest


@inner
def _add_overlap(active: Array, shares: Array, logs: Array, count: int, overlap: Array) -> None:
    """Add the entropy that a row would lose if two of its clusters were merged."""
    for a in range(count):
        for c in range(a):
            both = shares[a] + shares[c]
            lost = both * math.log(both) - shares[a] * logs[a] - shares[c] * logs[c]
            overlap[active[c], active[a]] += lost


@kernel
def reassign(
    state: Any,
    rows: Array,
    log_weights: Array,
    learn: bool,
    labels: Array,
    sizes: Array,
    scores: Array,
    overlap: Array,
) -> float:
    """Update q(z) for ``rows``, then q(θ), and then the prior if ``learn``.

    It fills in each row's likeliest cluster, and adds to each cluster's size and score and to
    ``overlap`` (unless that is empty). Returns the learned prior's term of the bound.
    """
    state, n_clusters = refer(state), len(log_weights)
    slots: Array = np.arange(n_clusters)
    block, active = np.empty((n_clusters, op.BLOCK)), np.empty(n_clusters, np.int64)
    shares, logs = np.empty(n_clusters), np.empty(n_clusters)
    _expect(state, slots)
    for slot in slots:
        op.clear(state, slot)
    for first in range(0, len(rows), op.BLOCK):
        some = rows[first : first + op.BLOCK]
        op.log_densities(state, some, slots, block)
        for b in range(len(some)):
            count, labels[first + b] = _share_out(block, b, log_weights, active, shares, logs)
            for a in range(count):
                slot, share = active[a], shares[a]
                sizes[slot] += share
                scores[slot] += share * (op.add_expected(state, slot, some[b], share) - logs[a])
            if len(overlap):
                _add_overlap(active, shares, logs, count, overlap)
    if learn:
        _expect(state, slots)
        op.fit_prior(state, slots)
    for slot in slots:
        op.refresh(state, slot)
        scores[slot] += op.log_marginal(state, slot)
    return op.log_hyperprior(state)


@kernel
def merge_gains(state: Any, pairs: Array, spare: int, out: Array) -> None:
    """Set out[i] to what the pair of slots pairs[i] would gain in log marginal by merging."""
    state, alone = refer(state), np.empty(spare)
    for slot in range(spare):
        op.refresh(state, slot)
        alone[slot] = op.log_marginal(state, slot)
    for i in range(len(pairs)):
        first, second = pairs[i, 0], pairs[i, 1]
        sum_stats(state, first, second, spare)
        out[i] = op.log_marginal(state, spare) - alone[first] - alone[second]


@kernel
def deal_in_two(state: Any, rng: np.random.Generator, members: Array) -> Array:
    """Deal rows into slots 0 and 1, as the Gibbs sampler proposes a split. Return the sizes."""
    room = blank_draft(len(members), 2)
    state, draft = refer(state), refer(room)
    draft.n_members[0], draft.n_new[0] = len(members), 2
    draft.slots[0], draft.slots[1] = 0, 1
    for m in range(len(members)):
        draft.members[m], draft.sides[m] = members[m], m if m < 2 else -1
    fill(state, draft)
    deal(state, rng, draft, NEWCOMERS)
    return room.sizes[:2]


@kernel
def draw_assignments(state: Any, rng: np.random.Generator, log_weights: Array, out: Array) -> None:
    """Fill the (draw, row) array ``out`` from q(z)."""
    state, n_clusters = refer(state), len(log_weights)
    rows, slots = np.arange(out.shape[1]), np.arange(n_clusters)
    block, active = np.empty((n_clusters, op.BLOCK)), np.empty(n_clusters, np.int64)
    shares, logs = np.empty(n_clusters), np.empty(n_clusters)
    _expect(state, slots)
    for first in range(0, len(rows), op.BLOCK):
        some = rows[first : first + op.BLOCK]
        op.log_densities(state, some, slots, block)
        for b in range(len(some)):
            count = _share_out(block, b, log_weights, active, shares, logs)[0]
            for draw in range(len(out)):
                a, height = 0, rng.random() if count > 1 else 0.0
                while a < count - 1 and height >= shares[a]:
                    height -= shares[a]
                    a += 1
                out[draw, first + b] = active[a]
