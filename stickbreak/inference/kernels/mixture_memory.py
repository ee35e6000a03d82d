"""The partitions that a chain remembers, and the choice of two of them to jump between."""

import math
from typing import NamedTuple, cast

import numpy as np

from stickbreak.components.operations import allocating, inner
from stickbreak.inference.kernels.mixture_draft import random_below
from stickbreak.inference.kernels.mixture_seating import MOST_GROUPS, Seating
from stickbreak.processes.compiled import Array

#: A remembered partition numbers its largest clusters from 1, below this. Other rows have 0.
LABELS = 64
#: The fewest rows in a remembered cluster.
_FEWEST_ROWS = 3
#: The partitions that are compared with the chain around one row.
_PANEL = 48
#: A partition's odds of being the source are its likeness to this power.
_SHARPNESS = 20
#: A pair is surely tried if its likenesses are this far apart, and otherwise in proportion.
_WORTHWHILE = 0.4
#: The way there starts from z and A, and the way back from z′ and B. Python's own
#: integers would make numba compile a function once for each.
FORTH, BACK = cast(int, np.int64(0)), cast(int, np.int64(1))


class Memory(NamedTuple):
    """The remembered partitions, as (partition, row), and room to compare them."""

    partitions: Array
    #: The panel's positions among them. Then for z and for z′, each one's likeness and odds.
    panel: Array
    likeness: Array
    odds: Array
    #: For A and B: the position, and each label's size and side in the region (or −1).
    pair: Array
    sizes: Array
    sides: Array
    #: How many of each one's clusters are in the region.
    counts: Array
    #: The rows that two labels share, and those that a side (last, the table) shares with a slot.
    shared: Array
    hosted: Array
    hosts: Array
    #: The proposal, kept while the way back is worked out.
    proposal: Array
    #: 1 for the rows in the chain's cluster around the row.
    beside: Array
    #: The slots of z′. Then for z and for z′, the learned prior that suits it.
    clusters: Array
    priors: Array


@allocating
def recall(partitions: Array, n_slots: int, width: int) -> Memory:
    """Return remembered partitions with the room to work on them."""
    size = min(len(partitions), _PANEL)
    return Memory(
        partitions,
        panel=np.empty(size, np.int64),
        likeness=np.empty((2, size)),
        odds=np.empty((2, size)),
        pair=np.empty(2, np.int64),
        sizes=np.empty((2, LABELS), np.int64),
        sides=np.empty((2, LABELS), np.int64),
        counts=np.empty(2, np.int64),
        shared=np.empty((LABELS, LABELS), np.int64),
        hosted=np.empty((MOST_GROUPS + 1, n_slots), np.int64),
        hosts=np.empty(MOST_GROUPS, np.int64),
        proposal=np.empty(partitions.shape[1], np.int64),
        beside=np.empty(partitions.shape[1], np.uint8),
        clusters=np.empty(n_slots, np.int64),
        priors=np.empty((2, width)),
    )


def sketch(seating: Seating) -> Array:
    """Return the chain's partition as it is remembered."""
    largest = np.argsort(-seating.sizes, kind="stable")[: LABELS - 1]
    largest = largest[seating.sizes[largest] >= _FEWEST_ROWS]
    labels = np.zeros(len(seating.sizes), np.uint8)
    labels[largest] = 1 + np.arange(len(largest))
    return labels[seating.assignments]


@inner
def pick_row(memory: Memory, rng: np.random.Generator) -> int:
    """Pick a row. Small clusters change most, so half the time it stands for a random cluster."""
    labels = memory.partitions[random_below(rng, len(memory.partitions))]
    row = random_below(rng, len(labels))
    if rng.random() < 0.5:
        # Labels run without gaps, up to the last.
        last = 0
        for label in labels:
            last = max(last, label)
        wanted = min(1 + random_below(rng, last), last)
        while labels[row] != wanted:
            row = random_below(rng, len(labels))
    return row


@inner
def liken(assignments: Array, memory: Memory, row: int, when: int) -> None:
    """Find the Dice coefficient of the row's cluster with its cluster in each of the panel."""
    beside, own, size, total = memory.beside, assignments[row], 0, 0.0
    for other in range(len(beside)):
        beside[other] = assignments[other] == own
        size += beside[other]
    for place in range(len(memory.panel)):
        labels = memory.partitions[memory.panel[place]]
        label, theirs, common = labels[row], np.int32(0), np.int32(0)
        for other in range(len(beside)):
            theirs = np.int32(theirs + (labels[other] == label))
            common = np.int32(common + ((labels[other] == label) & beside[other]))
        memory.likeness[when, place] = 2 * common / (size + theirs)
        memory.odds[when, place] = memory.likeness[when, place] ** _SHARPNESS
        total += memory.odds[when, place]
    for place in range(len(memory.panel)):
        memory.odds[when, place] /= total


@inner
def worth(memory: Memory, when: int, source: int, target: int) -> float:
    """Return the chance that two of the panel are tried, once they are drawn."""
    lead = memory.likeness[when, source] - memory.likeness[when, target]
    return min(max(lead / _WORTHWHILE, 0.0), 1.0)


@inner
def log_pair_chance(memory: Memory, when: int, source: int, target: int) -> float:
    """Return log r, but for the target's uniform chance."""
    return math.log(memory.odds[when, source] * worth(memory, when, source, target))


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
def pick_region(memory: Memory, rng: np.random.Generator, row: int) -> bool:
    """Grow a region from the row, and say whether it will do. The chain has no part in this."""
    if memory.partitions[memory.pair[0], row] == 0 or memory.partitions[memory.pair[1], row] == 0:
        return False
    used = _compare(memory)
    for which in range(2):
        own = memory.partitions[memory.pair[which], row]
        for label in range(used):
            memory.sides[which, label] = -1
        memory.sides[which, own], memory.counts[which] = 0, 1
    _grow_region(memory, used, 0.08 + 0.4 * rng.random())
    return 1 < max(memory.counts[0], memory.counts[1]) <= MOST_GROUPS
