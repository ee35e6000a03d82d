"""A draft: the rows of a few clusters, regrouped in spare slots until a move keeps or drops it."""

import math
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import allocating, inner
from stickbreak.inference.kernels.mixture_seating import (
    MOST_GROUPS,
    NEGLIGIBLE,
    Seating,
    close,
    log_cluster_prior,
    reset,
)
from stickbreak.processes.compiled import Array, pick

#: Whom a scan visits: every member, or those with no side. Python's own booleans would make numba
#: compile the scan once for each.
EVERYONE, NEWCOMERS = np.True_, np.False_


class Draft(NamedTuple):
    """Room for one regrouping at a time. A *side* is a position in ``old`` or in ``slots``."""

    #: How many ``members``, ``old`` clusters and new groups there are.
    n_members: Array
    n_old: Array
    n_new: Array
    #: The rows in random order, the side of each among the old, and among the new (or −1).
    members: Array
    was: Array
    sides: Array
    #: The slots that the rows come from, and the new groups' slots and sizes.
    old: Array
    slots: Array
    sizes: Array
    #: Room to work in: two numbers for each slot, and one for each group.
    logs: Array
    side_of: Array
    weights: Array


@allocating
def blank_draft(n_rows: int, n_slots: int) -> Draft:
    """Return the room that drafts need."""
    return Draft(
        n_members=np.empty(1, np.int64),
        n_old=np.empty(1, np.int64),
        n_new=np.empty(1, np.int64),
        members=np.empty(n_rows, np.int64),
        was=np.empty(n_rows, np.int64),
        sides=np.empty(n_rows, np.int64),
        old=np.empty(MOST_GROUPS, np.int64),
        slots=np.empty(MOST_GROUPS, np.int64),
        sizes=np.empty(MOST_GROUPS, np.int64),
        logs=np.empty(n_slots),
        side_of=np.full(n_slots, -1),
        weights=np.empty(MOST_GROUPS),
    )


@inner
def random_below(rng: np.random.Generator, count: int) -> int:
    """Return one of 0, …, count − 1. Numba's ``rng.integers`` would allocate."""
    return int(rng.random() * count)


@inner
def gather(seating: Seating, rng: np.random.Generator, draft: Draft) -> None:
    """List the rows of the ``old`` clusters in random order, each still on its own side."""
    members, side_of, count = draft.members, draft.side_of, 0
    for side in range(draft.n_old[0]):
        side_of[draft.old[side]] = side
    for row in range(len(seating.assignments)):
        slot = seating.assignments[row]
        if slot >= 0:
            members[count] = row
            count += side_of[slot] >= 0
    for m in range(count - 1, -1, -1):
        place = random_below(rng, m + 1)
        members[m], members[place] = members[place], members[m]
        draft.was[m] = draft.sides[m] = side_of[seating.assignments[members[m]]]
    for side in range(draft.n_old[0]):
        side_of[draft.old[side]] = -1
    draft.n_members[0] = count


@inner
def fill(state: Any, draft: Draft) -> None:
    """Count the members that have a side into the new groups' slots."""
    for side in range(draft.n_new[0]):
        op.clear(state, draft.slots[side])
        draft.sizes[side] = 0
    for m in range(draft.n_members[0]):
        if draft.sides[m] >= 0:
            op.add_row(state, draft.slots[draft.sides[m]], draft.members[m], 1.0)
            draft.sizes[draft.sides[m]] += 1
    for side in range(draft.n_new[0]):
        op.refresh(state, draft.slots[side])


@inner
def open_groups(state: Any, seating: Seating, draft: Draft, n_new: int) -> None:
    """Start new groups in the spare slots, with the members that have a side."""
    draft.n_new[0] = n_new
    for side in range(n_new):
        draft.slots[side] = seating.slots[seating.count[0] + 1 + side]
    fill(state, draft)


@inner
def _weigh(state: Any, draft: Draft, m: int) -> tuple[float, float]:
    """Set each side's weight to its other rows × member m's predictive there, over the best.

    Returns the weights' sum, and the log of that best predictive.
    """
    slots, own = draft.slots[: draft.n_new[0]], draft.sides[m]
    op.log_predictives(state, draft.members[m], slots[own] if own >= 0 else -1, slots, draft.logs)
    best, total = -math.inf, 0.0
    for slot in slots:
        best = max(best, draft.logs[slot])
    for side in range(len(slots)):
        gap = draft.logs[slots[side]] - best
        share = 1.0 if gap == 0 else math.exp(gap) if gap > NEGLIGIBLE else 0.0
        draft.weights[side] = max(draft.sizes[side] - (side == own), 0.5) * share
        total += draft.weights[side]
    return total, best


@inner
def _place(state: Any, draft: Draft, m: int, side: int, total: float, best: float) -> float:
    """Put member m on a side, and return the log chance that `_weigh` gave to that."""
    own, row = draft.sides[m], draft.members[m]
    others = max(draft.sizes[side] - (side == own), 0.5)
    if side != own:
        if own >= 0:
            op.shift_row(state, draft.slots[own], row, -1.0)
            draft.sizes[own] -= 1
        op.shift_row(state, draft.slots[side], row, 1.0)
        draft.sizes[side] += 1
        draft.sides[m] = side
    return draft.logs[draft.slots[side]] - best + math.log(others / total)


@inner
def deal(state: Any, rng: np.random.Generator, draft: Draft, everyone: np.bool) -> float:
    """Draw sides in turn, by Gibbs sampling kept to the new groups. Return the log chance."""
    log_chance = 0.0
    for m in range(draft.n_members[0]):
        if everyone or draft.sides[m] < 0:
            total, best = _weigh(state, draft, m)
            side = pick(draft.weights, draft.n_new[0], rng.random())
            log_chance += _place(state, draft, m, side, total, best)
    return log_chance


@inner
def retrace(state: Any, draft: Draft, everyone: np.bool, floor: float) -> float:
    """Return the log chance that `deal` puts every member back, or stop once it is below floor."""
    log_chance = 0.0
    for m in range(draft.n_members[0]):
        if everyone or draft.sides[m] < 0:
            total, best = _weigh(state, draft, m)
            log_chance += _place(state, draft, m, draft.was[m], total, best)
            if log_chance < floor:
                break
    return log_chance


@inner
def log_gain(state: Any, seating: Seating, draft: Draft) -> float:
    """Return the log posterior of the new groups over that of the old clusters."""
    others = seating.count[0] - draft.n_old[0]
    gain, count = 0.0, others
    for side in range(draft.n_new[0]):
        if draft.sizes[side] > 0:
            gain += log_cluster_prior(seating, draft.sizes[side], count)
            gain += op.log_marginal(state, draft.slots[side])
            count += 1
    for side in range(draft.n_old[0]):
        slot = draft.old[side]
        gain -= log_cluster_prior(seating, seating.sizes[slot], others + side)
        gain -= op.log_marginal(state, slot)
    return gain


@inner
def adopt(state: Any, seating: Seating, draft: Draft) -> None:
    """Make the new groups clusters, in place of the old."""
    first = seating.count[0] + 1
    for side in range(draft.n_new[0]):
        if draft.sizes[side] > 0:
            count, slot = seating.count[0], draft.slots[side]
            seating.slots[count], seating.slots[first + side] = slot, seating.slots[count]
            seating.sizes[slot] = draft.sizes[side]
            seating.count[0] += 1
    for m in range(draft.n_members[0]):
        seating.assignments[draft.members[m]] = draft.slots[draft.sides[m]]
    for side in range(draft.n_old[0]):
        close(seating, draft.old[side])
    reset(state, seating.slots[seating.count[0]])
