"""Splitting one cluster or merging two, by sequential allocation (Dahl 2003)."""

from typing import Any

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import inner
from stickbreak.inference.kernels.mixture_draft import (
    NEWCOMERS,
    Draft,
    adopt,
    deal,
    gather,
    log_gain,
    open_groups,
    random_below,
    retrace,
)
from stickbreak.inference.kernels.mixture_seating import Seating, has_room
from stickbreak.processes.compiled import Array


@inner
def sum_stats(state: Any, first: int, second: int, target: int) -> None:
    """Give slot ``target`` the rows of two slots."""
    for feature in range(state.stats.shape[1]):
        state.stats[target, feature] = state.stats[first, feature] + state.stats[second, feature]
    op.refresh(state, target)


@inner
def _start_halves(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, i: int, j: int
) -> None:
    """Start one half with row i and one with row j, and leave the other rows to be dealt."""
    gather(seating, rng, draft)
    for m in range(draft.n_members[0]):
        row = draft.members[m]
        draft.sides[m] = 0 if row == i else 1 if row == j else -1
    open_groups(state, seating, draft, np.int64(2))  # type: ignore[arg-type]


@inner
def _draft_union(state: Any, seating: Seating, draft: Draft) -> None:
    """Make one new group of the two old clusters, without listing their rows."""
    draft.n_new[0], draft.slots[0] = 1, seating.slots[seating.count[0] + 1]
    draft.sizes[0] = seating.sizes[draft.old[0]] + seating.sizes[draft.old[1]]
    sum_stats(state, draft.old[0], draft.old[1], draft.slots[0])


@inner
def split_or_merge(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    rows: Array,
    budget: int,
    least: float,
    draft: Draft,
) -> None:
    """Pick two rows. Propose to split their cluster if they share one, or else to merge theirs.

    A move on m rows goes ahead with probability (budget / m)³, but at least ``least``. That is the
    same for a move and its reverse, and spends the time on small clusters, which change most. A
    merge fails as soon as it would fail even if the rest of its reverse were certain.
    """
    first = random_below(rng, len(rows))
    i, j = rows[first], rows[(first + 1 + random_below(rng, len(rows) - 1)) % len(rows)]
    left, right = seating.assignments[i], seating.assignments[j]
    merging = left != right
    involved = seating.sizes[left] + merging * seating.sizes[right]
    if rng.random() > max((budget / involved) ** 3, least):
        return
    draft.old[0], draft.old[1], draft.n_old[0] = left, right, 1 + merging
    threshold = -rng.standard_exponential()
    if merging:
        _draft_union(state, seating, draft)
        threshold -= log_gain(state, seating, draft)
        if threshold > 0:
            return
        _start_halves(state, seating, rng, draft, i, j)
        if retrace(state, draft, NEWCOMERS, threshold) > threshold:
            _draft_union(state, seating, draft)
            for m in range(involved):
                draft.sides[m] = 0
            adopt(state, seating, draft)
    elif has_room(seating, seating.count[0]):
        _start_halves(state, seating, rng, draft, i, j)
        threshold += deal(state, rng, draft, NEWCOMERS)
        if log_gain(state, seating, draft) > threshold:
            adopt(state, seating, draft)
