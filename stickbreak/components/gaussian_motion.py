"""How a Gaussian cluster's parameters move in a glide.

They move in the cluster's own frame, y = B (x − μ). A velocity is laid out like the statistics
after the first: d shifts of y, and then the lower triangle A of dB = A B, with A_jj divided by √2.
A row then holds one unit of information about each entry. Both motions preserve the measure
dμ dB / Π_a B_aa^(a+1), against which the prior has the density

    Π_a B_aa^(ν − p + 2a + 2) exp(−½ tr B Ψ Bᵀ − ½ κ |B (m − μ)|²).
"""

import math

from stickbreak.components import operations as op
from stickbreak.components.gaussian_state import GaussianState, square_place
from stickbreak.components.operations import implements, inner
from stickbreak.components.triangles import precision_entry, pull, whiten
from stickbreak.processes.compiled import Array

_ROOT_HALF = math.sqrt(0.5)


@implements(op.natural_parameters, GaussianState)
def _natural_parameters(state: GaussianState, slot: int, out: Array) -> None:
    """log f(x) = log |B| − ½ |B μ|² + xᵀ Σ⁻¹ μ − ½ xᵀ Σ⁻¹ x, but for a constant."""
    root, mean, whitened = state.root[slot], state.mean[slot], state.vectors[0]
    d, p = root.shape
    for j in range(d):
        state.vectors[1, j] = 0.0
    out[0] = -whiten(root, mean, state.vectors[1], whitened) / 2
    for j in range(d):
        out[0] += math.log(root[j, j % p])
        out[1 + j] = pull(root, whitened, j)
        for k in range(j - j % p, j + 1):
            out[square_place(j, k, d, p)] = -precision_entry(root, j, k) / (1 + (j == k))


@inner
def _power(state: GaussianState, a: int) -> float:
    return state.dof - state.root.shape[2] + 2 * a + 2


@implements(op.log_prior, GaussianState)
def _log_prior(state: GaussianState, slot: int) -> float:
    root = state.root[slot]
    d, p = root.shape
    value = -state.hyper[d] * whiten(root, state.prior_mean, state.mean[slot], state.vectors[0]) / 2
    for j in range(d):
        a = j % p
        value += _power(state, a) * math.log(root[j, a])
        value -= state.hyper[j] * precision_entry(root, j, j) / 2
        for c in range(a):
            value -= state.coupling[j, c] * precision_entry(root, j, j - a + c)
    return value


@implements(op.log_gradient, GaussianState)
def _log_gradient(state: GaussianState, slot: int, out: Array) -> None:
    """With T = B W⁻¹ and u = B (mn − μ), it is κn u and diag(powers + n) − T Tᵀ − κn u uᵀ."""
    root, whitener, u = state.root[slot], state.whitener[slot], state.vectors[0]
    d, p = root.shape
    n, triangle = state.stats[slot, 0], state.tile
    kappa = state.hyper[d] + n
    whiten(root, state.centre[slot], state.mean[slot], u)
    for j in range(d):
        a, first = j % p, j - j % p
        out[j] = kappa * u[j]
        for c in range(a, -1, -1):
            entry = root[j, c]
            for t in range(c + 1, a + 1):
                entry -= triangle[j, t] * whitener[first + t, c]
            triangle[j, c] = entry / whitener[first + c, c]
        for k in range(first, j + 1):
            spread = kappa * u[j] * u[k]
            for c in range(k - first + 1):
                spread += triangle[j, c] * triangle[k, c]
            slope = (_power(state, a) + n - spread) * _ROOT_HALF if k == j else -spread
            out[square_place(j, k, d, p) - 1] = slope


@inner
def _turn_row(root: Array, j: int, velocity: Array, time: float) -> None:
    """Stretch row j of B, add the rows above it, and stretch it again."""
    d, p = root.shape
    a = j % p
    place = square_place(j, j - a, d, p) - 1
    stretch = math.exp(time * velocity[place + a] * _ROOT_HALF / 2)
    for c in range(a + 1):
        entry = stretch * root[j, c]
        for t in range(c, a):
            entry += time * velocity[place + t] * root[j - a + t, c]
        root[j, c] = stretch * entry


@implements(op.drift, GaussianState)
def _drift(state: GaussianState, slot: int, velocity: Array, time: float) -> None:
    """The parts of the motion come in an order that is its own mirror image."""
    root, shift = state.root[slot], state.vectors[0]
    d, p = root.shape
    for j in range(d):
        _turn_row(root, j, velocity, time / 2)
    for j in range(d):
        a, y = j % p, time * velocity[j]
        for c in range(a):
            y -= root[j, c] * shift[j - a + c]
        shift[j] = y / root[j, a]
        state.mean[slot, j] += shift[j]
    for j in range(d - 1, -1, -1):
        _turn_row(root, j, velocity, time / 2)
