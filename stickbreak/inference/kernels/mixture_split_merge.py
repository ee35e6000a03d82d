"""Splitting one cluster or merging two, by sequential allocation (Dahl 2003)."""

import math
from typing import Any

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import inner
from stickbreak.inference.kernels.mixture_seating import (
    Seating,
    close,
    discount_of,
    has_room,
    opening_weight,
    reset,
)
from stickbreak.processes.compiled import Array


@inner
def sum_stats(state: Any, first: int, second: int, target: int) -> None:
    """Give slot ``target`` the rows of two slots."""
    for feature in range(state.stats.shape[1]):
        state.stats[target, feature] = state.stats[first, feature] + state.stats[second, feature]
    op.refresh(state, target)


@inner
def allocate(
    state: Any,
    rng: np.random.Generator,
    members: Array,
    halves: Array,
    sides: Array,
    floor: float,
    logs: Array,
) -> float:
    """Deal rows in turn into the two slots ``halves``, and return the deal's log probability.

    The first two rows start one half each. Each later one follows the halves' predictives, and
    its side, 0 or 1, goes in ``sides``. Given a finite ``floor``, the sides are read from there
    instead, until their log probability falls below it. Any proposal is valid, so a large half's
    predictive is brought up to date only as it grows by an eighth.
    """
    for side in range(2):
        op.clear(state, halves[side])
        op.add_row(state, halves[side], members[side], 1.0)
        op.refresh(state, halves[side])
        sides[side] = side
    right, left_due, right_due, log_probability = 1, 2, 2, 0.0
    for dealt in range(2, len(members)):
        op.log_predictives(state, members[dealt], -1, halves, logs)
        log_odds = logs[halves[1]] - logs[halves[0]] + math.log(right / (dealt - right))
        rarer = math.exp(-abs(log_odds))
        if floor == -math.inf:
            sides[dealt] = (log_odds > 0) != (rng.random() * (1 + rarer) < rarer)
        side = sides[dealt]
        log_probability += min(log_odds if side else -log_odds, 0.0) - math.log(1 + rarer)
        if log_probability < floor:
            break
        op.add_row(state, halves[side], members[dealt], 1.0)
        right += side
        if right >= right_due:
            right_due += 1 + right // 8
            op.refresh(state, halves[1])
        if dealt + 1 - right >= left_due:
            left_due += 1 + left_due // 8
            op.refresh(state, halves[0])
    op.refresh(state, halves[0])
    op.refresh(state, halves[1])
    return log_probability


@inner
def _log_split_ratio(
    state: Any, seating: Seating, left: int, right: int, whole: int, count: int
) -> float:
    """Return the log posterior of two slots over that of their union, one of ``count`` clusters."""
    d, a, b = discount_of(seating), seating.sizes[left], seating.sizes[right]
    prior = math.lgamma(a - d) + math.lgamma(b - d) - math.lgamma(a + b - d) - math.lgamma(1 - d)
    parts = op.log_marginal(state, left) + op.log_marginal(state, right)
    return math.log(opening_weight(seating, count)) + prior + parts - op.log_marginal(state, whole)


@inner
def _gather(seating: Seating, rng: np.random.Generator, i: int, j: int, members: Array) -> int:
    """List i, j and then the other rows of their clusters in random order. Return how many."""
    first, second = seating.assignments[i], seating.assignments[j]
    members[0], members[1] = i, j
    count = 2
    for row in range(len(seating.assignments)):
        slot = seating.assignments[row]
        if ((slot == first) | (slot == second)) and row != i and row != j:
            place = 2 + int(rng.random() * (count - 1))
            members[count] = members[place]
            members[place] = row
            count += 1
    return count


@inner
def split_or_merge(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    rows: Array,
    budget: int,
    least: float,
    members: Array,
    sides: Array,
    logs: Array,
) -> None:
    """Pick two rows. Propose to split their cluster if they share one, or else to merge theirs.

    A move on m rows goes ahead with probability (budget / m)³, but at least ``least``. That is the
    same for a move and its reverse, and spends the time on small clusters, which change most. A
    merge fails as soon as it would fail even if the rest of its reverse were certain.
    """
    first = int(rng.random() * len(rows))
    i, j = rows[first], rows[(first + 1 + int(rng.random() * (len(rows) - 1))) % len(rows)]
    left, right = seating.assignments[i], seating.assignments[j]
    merging, count = left != right, seating.count[0]
    involved = seating.sizes[left] + merging * seating.sizes[right]
    if rng.random() > max((budget / involved) ** 3, least) or not (merging or has_room(seating)):
        return
    ready, halves = seating.slots[count], seating.slots[count + 1 : count + 3]
    threshold = -rng.standard_exponential()
    if merging:
        sum_stats(state, left, right, halves[0])
        threshold += _log_split_ratio(state, seating, left, right, halves[0], count - 1)
        if threshold > 0:
            return
    members = members[: _gather(seating, rng, i, j, members)]
    for m in range(involved):
        sides[m] = seating.assignments[members[m]] == right
    floor = threshold if merging else -math.inf
    log_proposal = allocate(state, rng, members, halves, sides, floor, logs)
    if merging:
        if log_proposal > threshold:
            sum_stats(state, left, right, left)
            seating.sizes[left] = involved
            for row in members:
                seating.assignments[row] = left
            close(seating, right)
            reset(state, right)
        return
    for m in range(involved):
        seating.sizes[halves[sides[m]]] += 1
    ratio = _log_split_ratio(state, seating, halves[0], halves[1], left, count)
    if ratio - log_proposal > threshold:
        for m in range(involved):
            seating.assignments[members[m]] = halves[sides[m]]
        # The halves become occupied, and the slot that was split stands ready.
        seating.slots[count], seating.slots[count + 1] = halves[0], halves[1]
        seating.slots[count + 2] = ready
        seating.count[0] += 2
        close(seating, left)
        reset(state, left)
    else:
        seating.sizes[halves[0]] = seating.sizes[halves[1]] = 0
