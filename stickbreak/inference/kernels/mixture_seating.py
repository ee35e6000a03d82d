"""A partition of rows into slots, and its prior.

Every mixture seats rows as a Pitman-Yor process does: a cluster of n rows has weight n − d, and a
new one α + K d. The Dirichlet process has d = 0, and weights Dir(α/L, …, α/L) have d = −α/L.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import inner
from stickbreak.processes.compiled import Array, draw_log_dirichlet
from stickbreak.processes.concentration import set_term, update_concentration

#: The most clusters that one move regroups, or makes.
MOST_GROUPS = 8
#: Slots past the occupied ones: the next cluster's, and those of a move's new groups.
SPARE_SLOTS = 1 + MOST_GROUPS
#: An option this far below the best in log density is too rare for a random double to pick.
NEGLIGIBLE = -60.0


class Seating(NamedTuple):
    """A partition and its prior. ``count`` and ``alpha`` hold one number each.

    The occupied slots are ``slots[:count]``, and ``slots[count]`` stands ready for a new cluster.
    """

    assignments: Array
    sizes: Array
    slots: Array
    count: Array  # type: ignore[assignment]
    alpha: Array
    discount: float
    #: The number of components L of a finite mixture, and otherwise 0.
    limit: int
    #: α's Gamma prior. A shape of 0 means that α is fixed.
    shape: float
    rate: float


@inner
def discount_of(seating: Seating) -> float:
    """Return d."""
    return -seating.alpha[0] / seating.limit if seating.limit else seating.discount


@inner
def opening_weight(seating: Seating, count: int) -> float:
    """Return α + K d, the weight of a new cluster beside ``count`` others."""
    if seating.limit:
        return seating.alpha[0] * (1 - count / seating.limit)
    return seating.alpha[0] + count * seating.discount if count else 1.0


@inner
def has_room(seating: Seating, count: int) -> bool:
    """Say whether another cluster may open beside ``count`` others."""
    return count + SPARE_SLOTS < len(seating.slots) and (count < seating.limit or not seating.limit)


@inner
def log_cluster_prior(seating: Seating, size: int, count: int) -> float:
    """Return log (α + K d) Γ(n − d) / Γ(1 − d), the prior of a cluster beside K others."""
    if not has_room(seating, count):
        return -math.inf
    d = discount_of(seating)
    return math.log(opening_weight(seating, count)) + math.lgamma(size - d) - math.lgamma(1 - d)


@inner
def reset(state: Any, slot: int) -> None:
    """Empty a slot of a conjugate component."""
    op.clear(state, slot)
    op.refresh(state, slot)


@inner
def close(seating: Seating, slot: int) -> None:
    """Make an occupied slot the one that stands ready."""
    seating.count[0] -= 1
    last = seating.count[0]
    for position in range(last):
        if seating.slots[position] == slot:
            seating.slots[position] = seating.slots[last]
    seating.slots[last] = slot
    seating.sizes[slot] = 0


@inner
def choose(
    seating: Seating, own: int, may_open: bool, logs: Array, weights: Array, uniform: float
) -> tuple[int, float]:
    """Draw a row's slot, given its log density ``logs[slot]`` in each, and return the log total.

    ``own`` is the slot whose size still counts the row, or −1.
    """
    count, discount = seating.count[0], discount_of(seating)
    options = count + 1 if may_open else count
    slots, sizes, opening = seating.slots, seating.sizes, opening_weight(seating, count)
    best = -math.inf
    for position in range(options):
        best = max(best, logs[np.uint64(slots[position])])
    total = 0.0
    for position in range(options):
        slot = np.uint64(slots[position])
        if logs[slot] - best > NEGLIGIBLE:
            prior = sizes[slot] - (slots[position] == own) - discount
            total += (prior if position < count else opening) * math.exp(logs[slot] - best)
        weights[position] = total
    position = 0
    while position < options - 1 and weights[position] <= uniform * total:
        position += 1
    return slots[position], best + math.log(total)


@inner
def move(seating: Seating, row: int, own: int, slot: int) -> None:
    """Move a row from slot ``own`` (or from none, −1) to another, which may be the ready one."""
    if own >= 0:
        seating.sizes[own] -= 1
    if seating.sizes[slot] == 0:
        seating.count[0] += 1
    seating.sizes[slot] += 1
    seating.assignments[row] = slot


@inner
def update_alpha(seating: Seating, rng: np.random.Generator, n_rows: int, terms: Array) -> None:
    """Update α, whose likelihood is Π_{0<k<K} (α + k d) / (α + 1)^(n−1).

    In a finite mixture it is Π_k (α/L)^(n_k) / α^(n). Bracketed powers are rising factorials.
    """
    count = seating.count[0]
    if seating.limit:
        for k in range(count):
            set_term(terms, k, 1.0, 1 / seating.limit, 0.0, float(seating.sizes[seating.slots[k]]))
        set_term(terms, count, -1.0, 1.0, 0.0, float(n_rows))
        used = count + 1
    else:
        used = count if seating.discount else min(count, 2)
        for k in range(1, used):
            power = 1.0 if seating.discount else count - 1.0
            set_term(terms, k - 1, power, 1.0, k * seating.discount, 1.0)
        set_term(terms, used - 1, -1.0, 1.0, 1.0, n_rows - 1.0)
    seating.alpha[0] = update_concentration(
        rng, seating.alpha[0], terms[:used], seating.shape, seating.rate
    )


@inner
def draw_weights(seating: Seating, rng: np.random.Generator, shapes: Array, out: Array) -> None:
    """Draw the occupied clusters' weights and then the rest, from Dir(n_k − d, …, α + K d)."""
    count = seating.count[0]
    for k in range(count):
        shapes[k] = seating.sizes[seating.slots[k]] - discount_of(seating)
    shapes[count] = opening_weight(seating, count)
    used = count + 1 if shapes[count] > 0 else count
    draw_log_dirichlet(rng, shapes[:used], out[:used])
    out[count] = math.exp(out[count]) if used > count else 0.0
    for k in range(count):
        out[k] = max(math.exp(out[k]), 1e-300)
