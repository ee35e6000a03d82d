"""Exact jumps between clusterings that a chain saw while it tuned.

Two remembered partitions A and B differ in some region: a few clusters of each that share their
rows. If the chain's partition z resembles A there, its rows are seated as in B and scanned, and a
last scan proposes z′. The way back starts from A. With q for the last scans' probabilities, as in
Jain and Neal (2004), z′ is accepted with probability

    min(1, p(z′ | x) q_A(z) / (p(z | x) q_B(z′))).

The memory is fixed once tuning ends, so this leaves the posterior as it is, whatever it holds.
"""

from typing import Any, NamedTuple

import numpy as np

from stickbreak.components.operations import allocating, inner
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
from stickbreak.inference.kernels.mixture_seating import MOST_GROUPS, Seating
from stickbreak.processes.compiled import Array

#: A remembered partition numbers its largest clusters from 1, below this. Other rows have 0.
LABELS = 64
#: The fewest rows in a remembered cluster, and the fewest that a jump regroups.
_FEWEST_ROWS = 3
#: A region is surely tried if this share of its rows differs, and otherwise in proportion.
_WORTHWHILE = 0.4
#: The Dice coefficient above which the chain's clusters resemble remembered ones.
_ALIKE = 0.6


class Memory(NamedTuple):
    """The remembered partitions, as (partition, row), and room to compare two of them."""

    partitions: Array
    #: For each of the two: its position, and each label's size and side in the region (or −1).
    pair: Array
    sizes: Array
    sides: Array
    #: How many of each one's clusters are in the region.
    counts: Array
    #: The rows that two labels share, and those that a side (last, no side) shares with a slot.
    shared: Array
    hosted: Array
    hosts: Array
    #: The proposal, kept while the way back is worked out.
    proposal: Array


@allocating
def recall(partitions: Array, n_slots: int) -> Memory:
    """Return remembered partitions with the room to work on them."""
    return Memory(
        partitions,
        pair=np.empty(2, np.int64),
        sizes=np.empty((2, LABELS), np.int64),
        sides=np.empty((2, LABELS), np.int64),
        counts=np.empty(2, np.int64),
        shared=np.empty((LABELS, LABELS), np.int64),
        hosted=np.empty((MOST_GROUPS + 1, n_slots), np.int64),
        hosts=np.empty(MOST_GROUPS, np.int64),
        proposal=np.empty(partitions.shape[1], np.int64),
    )


def sketch(seating: Seating) -> Array:
    """Return the chain's partition as it is remembered."""
    largest = np.argsort(-seating.sizes, kind="stable")[: LABELS - 1]
    largest = largest[seating.sizes[largest] >= _FEWEST_ROWS]
    labels = np.zeros(len(seating.sizes), np.uint8)
    labels[largest] = 1 + np.arange(len(largest))
    return labels[seating.assignments]


@inner
def _compare(memory: Memory) -> int:
    """Count the rows of the pair's labels, alone and together. Return the labels in use."""
    first, second = memory.partitions[memory.pair[0]], memory.partitions[memory.pair[1]]
    used = 1
    for row in range(len(first)):
        used = max(used, first[row] + 1, second[row] + 1)
    for a in range(used):
        memory.sizes[0, a] = memory.sizes[1, a] = 0
        for b in range(used):
            memory.shared[a, b] = 0
    for row in range(len(first)):
        memory.shared[first[row], second[row]] += 1
    for a in range(used):
        for b in range(used):
            memory.sizes[0, a] += memory.shared[a, b]
            memory.sizes[1, b] += memory.shared[a, b]
    return used


@inner
def _grow_region(memory: Memory, used: int, tie: float) -> None:
    """Take in each cluster that shares over ``tie`` of the smaller's rows with one inside."""
    sides, sizes, counts = memory.sides, memory.sizes, memory.counts
    grew = True
    while grew and max(counts[0], counts[1]) <= MOST_GROUPS:
        grew = False
        for a in range(1, used):
            for b in range(1, used):
                straddles = (sides[0, a] < 0) != (sides[1, b] < 0)
                if straddles and memory.shared[a, b] > tie * min(sizes[0, a], sizes[1, b]):
                    which, label = (0, a) if sides[0, a] < 0 else (1, b)
                    sides[which, label] = counts[which]
                    counts[which] += 1
                    grew = True


@inner
def _count_differing(memory: Memory, used: int) -> tuple[int, int]:
    """Return how many of the region's rows the pair groups differently, and how many it has."""
    total, kept_forth, kept_back = 0, 0, 0
    for a in range(1, used):
        forth = back = 0
        for b in range(1, used):
            if memory.sides[0, a] >= 0 and memory.sides[1, b] >= 0:
                total, forth = total + memory.shared[a, b], max(forth, memory.shared[a, b])
            if memory.sides[1, a] >= 0 and memory.sides[0, b] >= 0:
                back = max(back, memory.shared[b, a])
        kept_forth, kept_back = kept_forth + forth, kept_back + back
    return total - min(kept_forth, kept_back), total


@inner
def _pick_region(memory: Memory, rng: np.random.Generator, used: int) -> bool:
    """Grow a region from a random row, and say whether to try it. The chain has no part in this."""
    first, second = memory.partitions[memory.pair[0]], memory.partitions[memory.pair[1]]
    row = random_below(rng, len(first))
    if rng.random() < 0.5:
        # Small clusters change most, so half the time each cluster has the same chance.
        label = 1 + random_below(rng, used - 1)
        while first[row] != label and memory.sizes[0, label] > 0:
            row = random_below(rng, len(first))
    if first[row] == 0 or second[row] == 0:
        return False
    for label in range(used):
        memory.sides[0, label] = memory.sides[1, label] = -1
    memory.sides[0, first[row]] = memory.sides[1, second[row]] = 0
    memory.counts[0] = memory.counts[1] = 1
    _grow_region(memory, used, 0.08 + 0.4 * rng.random())
    differing, total = _count_differing(memory, used)
    is_small = max(memory.counts[0], memory.counts[1]) <= MOST_GROUPS
    return is_small and differing >= max(_FEWEST_ROWS, rng.random() * _WORTHWHILE * total)


@inner
def _find_hosts(assignments: Array, memory: Memory, which: int) -> bool:
    """Find the slot with the most rows of each cluster that one of the pair has in the region.

    Says whether the chain resembles it: no ties, no host twice, and enough rows in common.
    """
    labels, hosted = memory.partitions[memory.pair[which]], memory.hosted
    count, n_slots = memory.counts[which], hosted.shape[1]
    for side in range(-1, count):
        for slot in range(n_slots):
            hosted[side, slot] = 0
    for row in range(len(labels)):
        hosted[memory.sides[which, labels[row]], assignments[row]] += 1
    common, apart = 0, 0
    for side in range(count):
        host, is_tied = 0, False
        for slot in range(n_slots):
            apart += hosted[side, slot]
            if slot > 0 and hosted[side, slot] >= hosted[side, host]:
                host, is_tied = slot, hosted[side, slot] == hosted[side, host]
        for other in range(-1, count):
            apart += hosted[other, host]
            is_tied |= 0 <= other < side and memory.hosts[other] == host
        if is_tied:
            return False
        memory.hosts[side] = host
        common += 2 * hosted[side, host]
    return common > _ALIKE * apart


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
def _can_return(seating: Seating, draft: Draft, memory: Memory, which: int) -> bool:
    """Say whether the new groups would be found as the hosts of the clusters that they copy."""
    for m in range(draft.n_members[0]):
        seating.assignments[draft.members[m]] = draft.slots[draft.sides[m]]
    found = _find_hosts(seating.assignments, memory, which)
    for m in range(draft.n_members[0]):
        seating.assignments[draft.members[m]] = draft.old[draft.was[m]]
    for side in range(draft.n_new[0]):
        found &= memory.hosts[side] == draft.slots[side]
    return found


@inner
def _jump(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, memory: Memory
) -> None:
    source = int(rng.random() < 0.5)
    target = 1 - source
    if not _find_hosts(seating.assignments, memory, source):
        return
    draft.n_old[0] = memory.counts[source]
    for side in range(draft.n_old[0]):
        draft.old[side] = memory.hosts[side]
    gather(seating, rng, draft)
    _launch(state, seating, rng, draft, memory, target)
    floor = deal(state, rng, draft, EVERYONE) - rng.standard_exponential()
    floor -= log_gain(state, seating, draft)
    if floor > 0 or not _can_return(seating, draft, memory, target):
        return
    for m in range(draft.n_members[0]):
        memory.proposal[m] = draft.sides[m]
    _launch(state, seating, rng, draft, memory, source)
    if retrace(state, draft, EVERYONE, floor) > floor:
        for m in range(draft.n_members[0]):
            draft.sides[m] = memory.proposal[m]
        open_groups(state, seating, draft, memory.counts[target])
        adopt(state, seating, draft)


@inner
def jump_between(
    state: Any, seating: Seating, rng: np.random.Generator, draft: Draft, memory: Memory
) -> None:
    """Compare two remembered partitions, and try as many regions as they have clusters."""
    n_partitions = len(memory.partitions)
    memory.pair[0] = random_below(rng, n_partitions)
    memory.pair[1] = (memory.pair[0] + 1 + random_below(rng, n_partitions - 1)) % n_partitions
    used = _compare(memory)
    for _ in range(used - 1):
        if _pick_region(memory, rng, used):
            _jump(state, seating, rng, draft, memory)
