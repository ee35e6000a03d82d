"""The search for better clusterings that a chain makes while it tunes.

A trial upsets a few neighbouring clusters, lets their rows settle, and keeps the result if its
mode has more mass. It ignores detailed balance, so it is never made between kept draws.

A mode's log mass is estimated as log p(z, x) − log q(z), where z is the outcome of a Gibbs scan
and q its probability (Chib 1995). The second term credits clusters that overlap with the many
partitions that they stand for.
"""

import math
from typing import Any

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import inner
from stickbreak.inference.kernels.mixture_draft import (
    EVERYONE,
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
from stickbreak.inference.kernels.mixture_seating import Seating, has_room, reset
from stickbreak.processes.compiled import Array

#: What a trial does to its cluster: hand its rows to its neighbours; do that and sprout a cluster
#: elsewhere; deal it in two; or, in the other two fifths of trials, sprout a cluster from it.
_DISSOLVE, _MOVE, _HALVE, _KINDS = 0, 1, 2, 5
_MOST_NEIGHBOURS, _MOST_SCANS = 4, 20
#: A trial is given up when this many more scans like its last would leave it this far short.
_PATIENCE, _MARGIN = 4, 6.0


@inner
def _side_among_old(draft: Draft, slot: int) -> int:
    """Return a slot's side among the old clusters, or their number if it is not one."""
    side = 0
    while side < draft.n_old[0] and draft.old[side] != slot:
        side += 1
    return side


@inner
def _include(draft: Draft, slot: int) -> None:
    side = _side_among_old(draft, slot)
    draft.old[side], draft.n_old[0] = slot, max(draft.n_old[0], side + 1)


@inner
def _include_neighbour(state: Any, seating: Seating, draft: Draft, row: int) -> None:
    """Add to the old clusters the other one that suits a row best."""
    slots, own = seating.slots[: seating.count[0]], seating.assignments[row]
    op.log_predictives(state, row, own, slots, draft.logs)
    best, nearest = -math.inf, own
    for slot in slots:
        suits = draft.logs[slot] + math.log(seating.sizes[slot])
        if suits > best and _side_among_old(draft, slot) == draft.n_old[0]:
            best, nearest = suits, slot
    _include(draft, nearest)


@inner
def _log_chance_to_stay(state: Any, seating: Seating, draft: Draft) -> float:
    draft.n_new[0] = draft.n_old[0]
    for side in range(draft.n_old[0]):
        draft.slots[side], draft.sizes[side] = draft.old[side], seating.sizes[draft.old[side]]
    return retrace(state, draft, EVERYONE, -math.inf)


@inner
def _closeness(
    state: Any, seating: Seating, draft: Draft, row: int, seed: int, choice: float
) -> float:
    """Return a row's predictive given row ``seed`` alone, which the first spare slot holds.

    A ``choice`` between −1 and 1 picks a column and one of its ends instead, for seed's cluster.
    """
    value = op.column_value(state, row, abs(choice)) if abs(choice) < 1 else math.nan
    if not math.isnan(value):
        is_inside = seating.assignments[row] == seating.assignments[seed]
        return value * choice if is_inside else -math.inf
    alone = seating.slots[seating.count[0] + 1 : seating.count[0] + 2]
    op.log_predictives(state, row, -1, alone, draft.logs)
    return draft.logs[alone[0]]


@inner
def _sprout(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, seed: int, side: int
) -> None:
    """Give a side to the closest members: about a third as many as row ``seed``'s cluster has.

    They are those as close as the second closest of the first few, whose order is random.
    """
    reset(state, seating.slots[seating.count[0] + 1])
    op.shift_row(state, seating.slots[seating.count[0] + 1], seed, 1.0)
    count, choice = draft.n_members[0], 4 * rng.random() - 2
    closest = second = -1e300
    for m in range(min(6 * count // seating.sizes[seating.assignments[seed]], count)):
        closeness = _closeness(state, seating, draft, draft.members[m], seed, choice)
        closest, second = max(closest, closeness), max(second, min(closest, closeness))
    for m in range(count):
        if _closeness(state, seating, draft, draft.members[m], seed, choice) >= second:
            draft.sides[m] = side


@inner
def _halve(draft: Draft) -> int:
    """Keep two of the first cluster's rows as seeds, free its others, and return the sides."""
    seeds = 0
    for m in range(draft.n_members[0]):
        if draft.sides[m] == 0:
            draft.sides[m] = 0 if seeds == 0 else draft.n_old[0] if seeds == 1 else -1
            seeds += 1
    return draft.n_old[0] + 1


@inner
def _upset(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, kind: int, seed: int
) -> int:
    """Give the members the sides that a trial starts from, and return how many sides there are."""
    if kind == _HALVE:
        return _halve(draft)
    kept = draft.n_old[0] - (kind <= _MOVE)
    for m in range(draft.n_members[0] if kind <= _MOVE else 0):
        draft.sides[m] -= 1
    if kind == _DISSOLVE:
        return kept
    _sprout(state, seating, rng, draft, seed, kept)
    return kept + 1


@inner
def _settle(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, goal: float
) -> int:
    """Scan the new groups, and adopt them if their log mass passes ``goal``. Return the scans."""
    deal(state, rng, draft, NEWCOMERS)
    before = -math.inf
    for scans in range(1, _MOST_SCANS):
        mass = -deal(state, rng, draft, EVERYONE)
        mass += log_gain(state, seating, draft)
        if scans > 1 and mass > goal:
            adopt(state, seating, draft)
            return scans
        rise = max(mass - before, 0.0)
        if scans > 1 and (mass + _PATIENCE * rise + _MARGIN < goal or (scans > 8 and rise == 0)):
            return scans
        before = mass
    return _MOST_SCANS


@inner
def _pick_clusters(
    state: Any, seating: Seating, rng: np.random.Generator, rows: Array, draft: Draft, kind: int
) -> int:
    """Gather a random cluster and some neighbours, and return a row to sprout from."""
    by_size = seating.assignments[rows[random_below(rng, len(rows))]]
    at_random = seating.slots[random_below(rng, seating.count[0])]
    draft.old[0], draft.n_old[0] = by_size if rng.random() < 0.5 else at_random, 1
    gather(seating, rng, draft)
    seed = draft.members[0]
    for _ in range(random_below(rng, _MOST_NEIGHBOURS) + (kind <= _MOVE)):
        row = draft.members[random_below(rng, draft.n_members[0])]
        _include_neighbour(state, seating, draft, row)
    # A finite mixture that is full can only take a component from one place to another.
    if kind == _MOVE and rng.random() < 0.3:
        _include(draft, seating.assignments[rows[random_below(rng, len(rows))]])
    gather(seating, rng, draft)
    return draft.members[0] if kind == _MOVE else seed


@inner
def _try(
    state: Any, seating: Seating, rng: np.random.Generator, rows: Array, draft: Draft, slack: float
) -> int:
    """Make one trial, and return about how many predictive densities it took."""
    kind = random_below(rng, _KINDS if has_room(seating, seating.count[0]) else _MOVE + 1)
    if kind <= _MOVE and seating.count[0] == 1:
        return len(rows)
    seed = _pick_clusters(state, seating, rng, rows, draft, kind)
    if kind <= _MOVE and draft.n_old[0] == 1:
        return len(rows)
    goal = -_log_chance_to_stay(state, seating, draft) - slack * rng.standard_exponential()
    open_groups(state, seating, draft, _upset(state, seating, rng, draft, kind, seed))
    scans = _settle(state, seating, rng, draft, goal)
    return (scans + 2) * (draft.n_members[0] + 8) * draft.n_new[0] + len(rows) // 8


@inner
def search(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    rows: Array,
    draft: Draft,
    effort: int,
    slack: float,
) -> None:
    """Make trials until they have taken ``effort`` predictive densities.

    One that loses is kept with probability exp(−loss / slack), so the chain can leave a poor mode.
    """
    while effort > 0:
        effort -= _try(state, seating, rng, rows, draft, slack)
