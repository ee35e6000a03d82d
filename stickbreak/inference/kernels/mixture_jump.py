"""Exact jumps between clusterings that were seen while the chains tuned.

Around a random row, a remembered partition A that resembles the chain's partition z is paired with
a B that does not. They differ in some region: a few clusters of each that share their rows. Those
rows are seated as in B and scanned, and a last scan proposes z′. The way back starts from A. With
r for the chance to pick a pair, and q for the last scans' probabilities as in Jain and Neal (2004),
z′ is accepted with probability

    min(1, p(z′ | x) r(B, A | z′) q_A(z) / (p(z | x) r(A, B | z) q_B(z′))).

A learned prior h would hold the chain in its mode, so it jumps too: by as much as the values that
suit z and z′ are apart. The ratio then has p(z′, h′ | x) / p(z, h | x) and that shift's Jacobian J,
and the way back is scanned under h′.

The memory is fixed once tuning ends, so this leaves the posterior as it is, whatever it holds. And
r offsets how often a mode was remembered, so a rare one is left as readily as a common one.
"""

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
from stickbreak.inference.kernels.mixture_memory import (
    BACK,
    FORTH,
    Memory,
    liken,
    log_pair_chance,
    pick_region,
    pick_row,
    worth,
)
from stickbreak.inference.kernels.mixture_seating import Seating
from stickbreak.processes.compiled import Array, pick

#: The pairs that are drawn around one row.
_TRIES = 4
#: The chain resembles one of a pair if its misfit to that is under this share of the other's.
_NEARER = 0.75


@inner
def _count_hosted(assignments: Array, memory: Memory, which: int) -> None:
    """Count each slot's rows, and those from each cluster that A or B has in the region."""
    labels, hosted = memory.partitions[memory.pair[which]], memory.hosted
    for side in range(-1, memory.counts[which]):
        for slot in range(hosted.shape[1]):
            hosted[side, slot] = 0
    for row in range(len(labels)):
        hosted[memory.sides[which, labels[row]], assignments[row]] += 1
    for side in range(memory.counts[which]):
        for slot in range(hosted.shape[1]):
            hosted[-1, slot] += hosted[side, slot]


@inner
def _match(assignments: Array, memory: Memory, which: int) -> tuple[int, bool]:
    """Give each of those clusters a host: the slot that differs from it in the fewest rows.

    Returns the misfit, which is the sum of those rows, and whether no host is tied or used twice.
    """
    _count_hosted(assignments, memory, which)
    hosted, misfit, is_clear = memory.hosted, 0, True
    for side in range(memory.counts[which]):
        fewest, is_tied = len(assignments) + 1, False
        for slot in range(hosted.shape[1]):
            # With the cluster's own size, which the sum below adds, these are the differing rows.
            differing = hosted[-1, slot] - 2 * hosted[side, slot]
            if differing <= fewest:
                memory.hosts[side], fewest, is_tied = slot, differing, differing == fewest
            misfit += hosted[side, slot]
        for other in range(side):
            is_tied |= memory.hosts[other] == memory.hosts[side]
        misfit, is_clear = misfit + fewest, is_clear and not is_tied
    return misfit, is_clear


@inner
def _find_hosts(assignments: Array, memory: Memory, which: int) -> bool:
    """Find the hosts of one of the pair, and say whether the chain resembles that one."""
    rival = _match(assignments, memory, 1 - which)[0]
    misfit, is_clear = _match(assignments, memory, which)
    return is_clear and misfit < _NEARER * rival


@inner
def _launch(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, memory: Memory, which: int
) -> None:
    """Group the members as one of the pair does, and let them settle for a scan."""
    labels = memory.partitions[memory.pair[which]]
    for m in range(draft.n_members[0]):
        draft.sides[m] = memory.sides[which, labels[draft.members[m]]]
    open_groups(state, seating, draft, memory.counts[which])
    deal(state, rng, draft, NEWCOMERS)
    deal(state, rng, draft, EVERYONE)


@inner
def _can_return(seating: Seating, draft: Draft, memory: Memory, row: int) -> bool:
    """Say whether the groups of z′ would host B's clusters. If so, liken z′ to the panel."""
    for m in range(draft.n_members[0]):
        seating.assignments[draft.members[m]] = draft.slots[draft.sides[m]]
    found = _find_hosts(seating.assignments, memory, BACK)
    for side in range(draft.n_new[0]):
        found &= memory.hosts[side] == draft.slots[side]
    if found:
        liken(seating.assignments, memory, row, BACK)
    for m in range(draft.n_members[0]):
        seating.assignments[draft.members[m]] = draft.old[draft.was[m]]
    return found


@inner
def _list_clusters(seating: Seating, draft: Draft, memory: Memory) -> int:
    """List the slots of z′, and return how many they are."""
    count = 0
    for slot in seating.slots[: seating.count[0]]:
        is_kept = True
        for old in draft.old[: draft.n_old[0]]:
            is_kept &= slot != old
        memory.clusters[count] = slot
        count += is_kept
    for side in range(draft.n_new[0]):
        memory.clusters[count] = draft.slots[side]
        count += draft.sizes[side] > 0
    return count


@inner
def _log_marginals(state: Any, slots: Array) -> float:
    """Refresh the slots, and return log p(their rows | the prior as it is now)."""
    total = 0.0
    for slot in slots:
        op.refresh(state, slot)
        total += op.log_marginal(state, slot)
    return total


@inner
def _carry_prior(state: Any, seating: Seating, draft: Draft, memory: Memory) -> float:
    """Move the learned prior from h to h′, and return log p(z′, h′ | x) J / p(z′, h | x)."""
    clusters = memory.clusters[: _list_clusters(seating, draft, memory)]
    op.suit_prior(state, clusters, memory.priors[BACK])
    before = _log_marginals(state, clusters)
    change = op.shift_prior(state, memory.priors[FORTH], memory.priors[BACK])
    return change + _log_marginals(state, clusters) - before


@inner
def _is_accepted(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    draft: Draft,
    memory: Memory,
    floor: float,
) -> bool:
    """Say whether log q_A(z) is above ``floor``. If so, the draft holds z′ again."""
    for m in range(draft.n_members[0]):
        memory.proposal[m] = draft.sides[m]
    _launch(state, seating, rng, draft, memory, FORTH)
    if not retrace(state, draft, EVERYONE, floor) > floor:
        return False
    for m in range(draft.n_members[0]):
        draft.sides[m] = memory.proposal[m]
    open_groups(state, seating, draft, memory.counts[BACK])
    return True


@inner
def _jump(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, memory: Memory, row: int
) -> None:
    source = pick(memory.odds[FORTH], len(memory.panel), rng.random())
    target = random_below(rng, len(memory.panel))
    memory.pair[FORTH], memory.pair[BACK] = memory.panel[source], memory.panel[target]
    if not (
        rng.random() < worth(memory, FORTH, source, target)
        and pick_region(memory, rng, row)
        and _find_hosts(seating.assignments, memory, FORTH)
    ):
        return
    draft.n_old[0] = memory.counts[FORTH]
    for side in range(draft.n_old[0]):
        draft.old[side] = memory.hosts[side]
    gather(seating, rng, draft)
    _launch(state, seating, rng, draft, memory, BACK)
    floor = deal(state, rng, draft, EVERYONE) - rng.standard_exponential()
    floor += log_pair_chance(memory, FORTH, source, target) - log_gain(state, seating, draft)
    if not _can_return(seating, draft, memory, row):
        return
    floor -= log_pair_chance(memory, BACK, target, source)
    clusters = seating.slots[: seating.count[0]]
    is_carried = op.suit_prior(state, clusters, memory.priors[FORTH])
    if is_carried:
        floor -= _carry_prior(state, seating, draft, memory)
    if floor < 0 and _is_accepted(state, seating, rng, draft, memory, floor):
        adopt(state, seating, draft)
        liken(seating.assignments, memory, row, FORTH)
    elif is_carried:
        op.shift_prior(state, memory.priors[BACK], memory.priors[FORTH])
        _log_marginals(state, clusters)


@inner
def jump_between(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, memory: Memory
) -> None:
    """Draw a row and a panel of remembered partitions, and try a few jumps around that row."""
    row = pick_row(memory, rng)
    for place in range(len(memory.panel)):
        memory.panel[place] = random_below(rng, len(memory.partitions))
    liken(seating.assignments, memory, row, FORTH)
    for _ in range(_TRIES):
        _jump(state, seating, rng, draft, memory, row)
