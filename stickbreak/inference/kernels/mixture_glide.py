"""Hamiltonian moves of the clusters, with their rows' seats summed out.

Where clusters overlap, seats and parameters hold each other in place, and Gibbs sweeps move them
by a random walk that slows as the rows grow. Since Γ(n − d) = ∫ g^(n−d−1) exp(−g) dg, a cluster can
be given a weight g that stands for its size. With the clusters that have no rows added, summing
over the seats leaves

    p(g, θ | x) ∝ Π_k g_k^(−d−1) exp(−g_k) p(θ_k) × Π_i Σ_k g_k f(x_i | θ_k).

A glide follows that density with momentum, and then seats the rows again, which may open and close
clusters. It takes those whose weight is above a floor. Weights bounce off that floor, so the way
back takes the same ones.

A weight moves as 2√g, and θ_k at a speed of 1/√g_k. Every direction would then have a spread of 1
if the seats were known, so the step needs no tuning.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import allocating, inner
from stickbreak.components.reference import refer
from stickbreak.inference.kernels.mixture_seating import (
    NEGLIGIBLE,
    SPARE_SLOTS,
    Seating,
    discount_of,
    reset,
)
from stickbreak.processes.compiled import Array, kernel, pick
from stickbreak.processes.lanes import DOUBLES, four_sums, load, padded, store

#: The rows that are worked on together.
TILE = 64
#: Each glide's floor lies between these. A lower one opens more clusters, but is refused more.
_LOWEST_FLOOR, _HIGHEST_FLOOR = 0.5, 8.0


class Glide(NamedTuple):
    """The clusters and rows of one glide. Arrays over clusters are padded to whole lanes."""

    slots: Array
    #: For each slot, g.
    weights: Array
    floor: float
    members: Array
    #: (tile, statistic, row): each member's sufficient statistics, with zeros past the last.
    features: Array
    #: (cluster, statistic): log g f(x) is the dot product of these with x's statistics.
    natural: Array
    #: (cluster, statistic): for the weight first, and then for θ.
    momentum: Array
    force: Array
    #: (statistic, cluster): the statistics that the shares add up to.
    expected: Array
    #: For one tile: each cluster's share of each row, and a row's largest log and its scale.
    shares: Array
    best: Array
    scale: Array


@allocating
def _lay_out(state: Any, seating: Seating, members: Array) -> Array:
    """Return the members' statistics, which are counted one at a time in the last slot."""
    spare, width = seating.slots[-1], state.stats.shape[1]
    features = np.zeros((padded(len(members), TILE) // TILE, width, TILE))
    for m in range(len(members)):
        op.clear(state, spare)
        op.add_row(state, spare, members[m], 1.0)
        for f in range(width):
            features[m // TILE, f, m % TILE] = state.stats[spare, f]
    return features


@allocating
def _empty_weights(seating: Seating, rng: np.random.Generator, floor: float) -> Array:
    """Draw the weights above the floor of the clusters that have no rows.

    A finite mixture has L − K with g ~ Gamma(−d). Otherwise they are a Poisson process of intensity
    c g^(−d−1) exp(−g) / Γ(1 − d), with c = α or, if d > 0, c ~ d Gamma(α/d + K).
    """
    count, d, c = seating.count[0], discount_of(seating), seating.alpha[0]
    if d > 0:
        c = d * rng.standard_gamma(c / d + count)
    bound = c * floor ** (-d - 1) * math.exp(-floor - math.lgamma(1 - d))
    weights, kept = np.empty(seating.limit - count if seating.limit else rng.poisson(bound)), 0
    for _ in range(len(weights)):
        if seating.limit:
            weights[kept] = rng.standard_gamma(-d)
            kept += weights[kept] > floor
        else:
            weights[kept] = floor + rng.standard_exponential()
            kept += rng.random() < (floor / weights[kept]) ** (d + 1)
    return weights[:kept]


@allocating
def _prepare(
    state: Any, seating: Seating, rng: np.random.Generator, floor: float, empty: Array
) -> Glide:
    """Gather the clusters and rows that take part, and draw what they lack."""
    count, n_slots = 0, len(seating.slots)
    slots, weights = np.empty(n_slots, np.int64), np.zeros(n_slots)
    for position, slot in enumerate(seating.slots[: seating.count[0] + len(empty)]):
        if position < seating.count[0]:
            weights[slot] = rng.standard_gamma(seating.sizes[slot] - discount_of(seating))
        else:
            weights[slot] = empty[position - seating.count[0]]
            reset(state, slot)
            op.draw_cluster(state, rng, slot)
        slots[count] = slot
        count += weights[slot] > floor
    members, size = np.empty(len(seating.assignments), np.int64), 0
    for row in range(len(members)):
        members[size] = row
        size += weights[seating.assignments[row]] > floor
    lanes, width = padded(count, DOUBLES), state.stats.shape[1]
    return Glide(
        slots[:count],
        weights,
        floor,
        members[:size],
        features=_lay_out(state, seating, members[:size]),
        natural=np.zeros((lanes, width)),
        momentum=np.zeros((count, width)),
        force=np.zeros((count, width)),
        expected=np.zeros((width, lanes)),
        shares=np.zeros((lanes, TILE)),
        best=np.zeros(TILE),
        scale=np.zeros(TILE),
    )


@op.inlined
def _exp(x: float) -> float:
    """Return exp x for x ≤ 0, within 10⁻¹⁴, by arithmetic that a loop can run on vectors."""
    x = (x if x > NEGLIGIBLE else NEGLIGIBLE) / 64
    y = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320)))
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * y))))
    for _ in range(6):
        y *= y
    return y


@inner
def _log_weigh(glide: Glide, tile: int) -> None:
    """Set shares[k, i] = log g_k f(x_i | θ_k)."""
    features, natural, shares = glide.features, glide.natural, glide.shares
    for k in range(len(glide.slots)):
        for i in range(0, TILE, 4 * DOUBLES):
            a = b = c = d = 0.0 * load(features, (tile, 0, i))
            for f in range(natural.shape[1]):
                a += natural[k, f] * load(features, (tile, f, i))
                b += natural[k, f] * load(features, (tile, f, i + DOUBLES))
                c += natural[k, f] * load(features, (tile, f, i + 2 * DOUBLES))
                d += natural[k, f] * load(features, (tile, f, i + 3 * DOUBLES))
            store(shares, (k, i), a)
            store(shares, (k, i + DOUBLES), b)
            store(shares, (k, i + 2 * DOUBLES), c)
            store(shares, (k, i + 3 * DOUBLES), d)


@inner
def _share_out(glide: Glide, tile: int) -> None:
    """Set shares[k, i] = g_k f(x_i | θ_k) × scale[i] / exp best[i], which add to 1 over k."""
    _log_weigh(glide, tile)
    shares, best, scale = glide.shares, glide.best, glide.scale
    for i in range(len(best)):
        best[i], scale[i] = -math.inf, 0.0
    for k in range(len(glide.slots)):
        for i in range(len(best)):
            best[i] = shares[k, i] if shares[k, i] > best[i] else best[i]
    for k in range(len(glide.slots)):
        for i in range(len(best)):
            share = _exp(shares[k, i] - best[i])
            shares[k, i] = share
            scale[i] += share
    for i in range(len(best)):
        scale[i] = 1 / scale[i]
    for k in range(len(glide.slots)):
        for i in range(len(best)):
            shares[k, i] *= scale[i]


@inner
def _add_shares(glide: Glide, tile: int) -> None:
    """Add Σ_i shares[k, i] T(x_i) to each cluster's expected statistics."""
    features, shares, expected = glide.features, glide.shares, glide.expected
    for k in range(0, len(shares), DOUBLES):
        for f in range(len(expected)):
            a = b = c = d = 0.0 * load(features, (tile, 0, 0))
            for i in range(0, TILE, DOUBLES):
                feature = load(features, (tile, f, i))
                a += feature * load(shares, (k, i))
                b += feature * load(shares, (k + 1, i))
                c += feature * load(shares, (k + 2, i))
                d += feature * load(shares, (k + 3, i))
            store(expected, (f, k), load(expected, (f, k)) + four_sums(a, b, c, d))


@inner
def _find_forces(state: Any, seating: Seating, glide: Glide) -> None:
    """Set the gradient: that for known seats, at the expected statistics (Fisher's identity).

    A weight's entry is for log g. Its ½ comes from measuring the density in √g.
    """
    for k, slot in enumerate(glide.slots):
        op.natural_parameters(state, slot, glide.natural[k])
        glide.natural[k, 0] += math.log(glide.weights[slot])
        for f in range(len(glide.expected)):
            glide.expected[f, k] = 0.0
    for tile in range(len(glide.features)):
        _share_out(glide, tile)
        _add_shares(glide, tile)
    for k, slot in enumerate(glide.slots):
        for f in range(len(glide.expected)):
            state.stats[slot, f] = glide.expected[f, k]
        op.refresh(state, slot)
        op.log_gradient(state, slot, glide.force[k, 1:])
        glide.force[k, 0] = glide.expected[0, k] - discount_of(seating) - 0.5 - glide.weights[slot]


@inner
def _speed(glide: Glide, slot: int) -> float:
    """Return θ's speed. The prior is taken to be worth a row for each statistic."""
    return 1 / math.sqrt(glide.weights[slot] + glide.momentum.shape[1])


@inner
def _kick(glide: Glide, time: float) -> None:
    for k, slot in enumerate(glide.slots):
        glide.momentum[k, 0] += time * glide.force[k, 0] / math.sqrt(glide.weights[slot])
        for f in range(1, glide.momentum.shape[1]):
            glide.momentum[k, f] += time * _speed(glide, slot) * glide.force[k, f]


@inner
def _drift_weight(glide: Glide, k: int, time: float) -> None:
    slot, least = glide.slots[k], math.sqrt(glide.floor)
    above = math.sqrt(glide.weights[slot]) + time * glide.momentum[k, 0] / 2 - least
    glide.weights[slot] = (least + abs(above)) ** 2
    glide.momentum[k, 0] *= math.copysign(1.0, above)


@inner
def _drift(state: Any, glide: Glide, time: float) -> None:
    for k, slot in enumerate(glide.slots):
        _drift_weight(glide, k, time / 2)
        op.drift(state, slot, glide.momentum[k, 1:], time * _speed(glide, slot))
        _drift_weight(glide, k, time / 2)


@inner
def _log_density(state: Any, seating: Seating, glide: Glide) -> float:
    """Return log p(2√g, θ, momentum | x), at the point where the forces were last found."""
    value = 0.0
    for tile in range(len(glide.features)):
        _share_out(glide, tile)
        for i in range(min(TILE, len(glide.members) - tile * TILE)):
            value += glide.best[i] - math.log(glide.scale[i])
    for k, slot in enumerate(glide.slots):
        weight = glide.weights[slot]
        value += op.log_prior(state, slot) - weight
        value -= (discount_of(seating) + 0.5) * math.log(weight)
        for momentum in glide.momentum[k]:
            value -= momentum * momentum / 2
    return value


@inner
def _seat(seating: Seating, rng: np.random.Generator, glide: Glide) -> None:
    """Draw every member's seat, and put the slots that then have rows first."""
    for slot in glide.slots:
        seating.sizes[slot] = 0
    for m, row in enumerate(glide.members):
        if m % TILE == 0:
            _share_out(glide, m // TILE)
        slot = glide.slots[pick(glide.shares[:, m % TILE], len(glide.slots), rng.random())]
        seating.assignments[row] = slot
        seating.sizes[slot] += 1
    count = 0
    for position, slot in enumerate(seating.slots):
        if seating.sizes[slot] > 0:
            seating.slots[position], seating.slots[count] = seating.slots[count], slot
            count += 1
    seating.count[0] = count


@kernel
def glide_clusters(state: Any, seating: Seating, rng: np.random.Generator, steps: int) -> None:
    """Take the component's own update, and glide from the clusters' drawn parameters.

    That leaves those and the statistics stale.
    """
    state, seating = refer(state), refer(seating)
    op.update(state, rng, seating.assignments, seating.slots[: seating.count[0]])
    floor = _LOWEST_FLOOR * (_HIGHEST_FLOOR / _LOWEST_FLOOR) ** rng.random()
    empty = _empty_weights(seating, rng, floor)
    if seating.count[0] + len(empty) + SPARE_SLOTS >= len(seating.slots):
        return
    glide = _prepare(state, seating, rng, floor, empty)
    step = (0.6 + 0.6 * rng.random()) * (8 / max(glide.momentum.size, 8)) ** 0.25
    for k in range(len(glide.slots)):
        for f in range(glide.momentum.shape[1]):
            glide.momentum[k, f] = rng.standard_normal()
    _find_forces(state, seating, glide)
    threshold = _log_density(state, seating, glide) - rng.standard_exponential()
    for _ in range(steps):
        _kick(glide, step / 2)
        _drift(state, glide, step)
        _find_forces(state, seating, glide)
        _kick(glide, step / 2)
    if _log_density(state, seating, glide) > threshold:
        _seat(seating, rng, glide)
