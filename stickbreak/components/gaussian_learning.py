"""What a Gaussian mixture learns besides its clusters: latent values, and its prior's Ψ and κ."""

import math

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.gaussian_state import GaussianState, condition
from stickbreak.components.operations import implements, inner
from stickbreak.components.triangles import precision_entry, whiten
from stickbreak.processes.compiled import Array
from stickbreak.processes.concentration import set_term, update_concentration

#: The prior that suits a partition is found in so many steps, from this share of its mean excess.
_SUITING_STEPS, _SUITING_START = 5, 0.03


@inner
def _draw_gaps(state: GaussianState, rng: np.random.Generator, slot: int, row: int) -> None:
    count = condition(state, slot, row)[0]
    for a in range(count):
        state.values[row, state.gaps[a]] = state.vectors[1, state.gaps[a]]
        normal = rng.standard_normal()
        for c in range(a + 1):
            state.values[row, state.gaps[c]] += state.square[a, c] * normal


@inner
def _draw_unrounded(state: GaussianState, rng: np.random.Generator, slot: int, row: int) -> None:
    """Propose a uniform point of each rounded cell's interval, and accept it by Metropolis."""
    root, x, y = state.root[max(slot, 0)], state.values[row], state.vectors[0]
    d, p = root.shape
    whiten(root, x, state.mean[max(slot, 0)], y)
    for j in range(d):
        if state.steps[j] == 0 or math.isnan(state.recorded[row, j]):
            continue
        move = state.recorded[row, j] + state.steps[j] * (rng.random() - 0.5) - x[j]
        a, end = (j, d) if p == d else (0, j + 1)
        cost = 0.0
        for t in range(j, end):
            cost += move * root[t, a] * (y[t] + move * root[t, a] / 2)
        if slot < 0 or cost < 0 or cost < rng.standard_exponential():
            x[j] += move
            for t in range(j, end):
                y[t] += move * root[t, a]


@inner
def _hyper_likelihood(state: GaussianState, slots: Array, j: int) -> tuple[float, float]:
    """Return (power, rate) such that the clusters' density is h^power exp(−rate h) in hyper[j]."""
    d = len(state.prior_mean)
    total = 0.0
    for slot in slots:
        if j < d:
            total += precision_entry(state.root[slot], j, j)
        else:
            total += whiten(state.root[slot], state.mean[slot], state.prior_mean, state.vectors[0])
    return len(slots) * (state.dof if j < d else d) / 2, total / 2


@implements(op.update, GaussianState, allocates=True)
def _update(
    state: GaussianState, rng: np.random.Generator, assignments: Array, slots: Array
) -> None:
    is_rounded = False
    for step in state.steps:
        is_rounded |= step > 0
    for row in range(len(assignments)):
        slot = assignments[row]
        if slot >= 0 and state.has_gaps[row]:
            _draw_gaps(state, rng, slot, row)
        if is_rounded:
            _draw_unrounded(state, rng, slot, row)
    terms = np.empty((1, 4))
    for j in range(len(state.hyper)):
        floor, excess = state.floor[j], state.excess[j]
        if excess > 0 and len(slots) > 0:
            power, rate = _hyper_likelihood(state, slots, j)
            set_term(terms, np.int64(0), power, 1.0, floor / excess, 1.0)  # type: ignore[arg-type]
            above = max((state.hyper[j] - floor) / excess, 1e-15)
            above = update_concentration(rng, above, terms, 1.0, 1 + excess * rate)
            state.hyper[j] = floor + excess * above


@implements(op.fit_prior, GaussianState)
def _fit_prior(state: GaussianState, slots: Array) -> None:
    d = len(state.prior_mean)
    for j in range(d + 1):
        if state.excess[j] > 0:
            power, rate = _hyper_likelihood(state, slots, j)
            if j == d:
                for slot in slots:
                    rate += d / 2 / (state.hyper[d] + state.stats[slot, 0])
            state.hyper[j] = max((power + 1) / (rate + 1 / state.excess[j]), state.floor[j])


@implements(op.log_hyperprior, GaussianState)
def _log_hyperprior(state: GaussianState) -> float:
    total = 0.0
    for j in range(len(state.hyper)):
        if state.excess[j] > 0:
            total += math.log(state.hyper[j] / state.excess[j]) - state.hyper[j] / state.excess[j]
    return total


@implements(op.suit_prior, GaussianState)
def _suit_prior(state: GaussianState, slots: Array, out: Array) -> bool:
    """Take a few steps of EM. They start low, since EM falls far more slowly than it rises."""
    hyper, is_learned = state.hyper, False
    for j in range(len(hyper)):
        out[j], hyper[j] = hyper[j], state.floor[j] + state.excess[j] * _SUITING_START
        is_learned |= state.excess[j] > 0
    for _ in range(_SUITING_STEPS * is_learned):
        for slot in slots:
            op.refresh(state, slot)
            op.expect_cluster(state, slot)
        _fit_prior(state, slots)
    for j in range(len(hyper)):
        out[j], hyper[j] = hyper[j], out[j]
    return is_learned


@implements(op.shift_prior, GaussianState)
def _shift_prior(state: GaussianState, start: Array, end: Array) -> float:
    """The shift is in log h, the measure in which `log_hyperprior` gives its density."""
    change, is_valid = -_log_hyperprior(state), True
    for j in range(len(state.hyper)):
        state.hyper[j] *= end[j] / start[j]
        is_valid &= state.hyper[j] >= state.floor[j]
    return change + _log_hyperprior(state) if is_valid else -math.inf
