"""The compiled operations of the Gaussian component.

The d columns fall into independent blocks of p: one block of d under a full covariance, d blocks
of one under a diagonal.

Each block has Σ ~ InverseWishart(ν, Ψ) and μ | Σ ~ N(m, Σ / κ). After n rows,

    κn = κ + n,   νn = ν + n,   mn = (κ m + Σx) / κn,   Ψn = Ψ + κ m mᵀ + Σ x xᵀ − κn mn mnᵀ.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import implements, inner
from stickbreak.components.triangles import (
    add_rank_one,
    invert_cholesky,
    precision_entry,
    pull,
    whiten,
    whiten_by_lanes,
)
from stickbreak.processes.compiled import Array, digamma
from stickbreak.processes.lanes import DOUBLES, aligned_zeros, padded

LOG_2PI = math.log(2 * math.pi)
#: A row that changes |Ψn| by more than this factor would cost a rank-one update its digits.
_STEADY = 1e4


class GaussianState(NamedTuple):
    """Data, prior and clusters, with every location measured from ``origin``."""

    origin: Array
    #: (row, d): as given, with NaN for gaps; and with the latent value in each gap or interval.
    recorded: Array
    values: Array
    has_gaps: Array
    #: Each column's rounding step, or 0.
    steps: Array
    prior_mean: Array
    dof: float
    #: The diagonal of Ψ and then κ. Where ``excess`` > 0 it is floor + Exponential(mean excess).
    hyper: Array
    floor: Array
    excess: Array
    #: Ψ below its diagonal, and log |Ψ| − Σ log Ψ_jj. Neither is ever learned.
    coupling: Array
    log_det_correlation: float
    #: For each slot: n, Σx and the lower triangles of Σ x xᵀ.
    stats: Array
    #: mn; W with WᵀW = Ψn⁻¹; log |Ψn|, and the predictive's log constants for n and n − 1 rows.
    centre: Array
    whitener: Array
    constants: Array
    #: μ; B with BᵀB = Σ⁻¹; and the offset in log f(x) = offset − |B (x − μ)|² / 2.
    mean: Array
    root: Array
    offset: Array
    #: Room to work in: (d + 1, BLOCK), (d, d), (3, d), and the columns of a row's gaps.
    tile: Array
    square: Array
    vectors: Array
    gaps: Array


def blank_caches(n_slots: int, d: int, p: int) -> dict[str, Any]:
    """Return the arrays of a state that `refresh` fills and works in, padded to whole lanes."""
    rows, columns = (padded(d, DOUBLES),) * 2 if p > 1 else (d, 1)
    return {
        "centre": aligned_zeros((n_slots, rows), float),
        "whitener": aligned_zeros((n_slots, rows, columns), float),
        "constants": np.zeros((n_slots, 3)),
        "vectors": aligned_zeros((3, rows), float),
    }


@inner
def _add_moments(stats: Array, x: Array, d: int, p: int, weight: float) -> None:
    stats[0] += weight
    sums, squares = stats[1:], stats[1 + d :]
    for j in range(d):
        sums[j] += weight * x[j]
    place, first = 0, 0
    for j in range(d):
        first = j if j - first == p else first
        scaled = weight * x[j]
        for k in range(first, j + 1):
            squares[np.uint64(place)] += scaled * x[np.uint64(k)]
            place += 1


@implements(op.add_row, GaussianState)
def _add_row(state: GaussianState, slot: int, row: int, weight: float) -> None:
    _, d, p = state.root.shape
    _add_moments(state.stats[slot], state.values[row], d, p, weight)


@inner
def _student_constant(state: GaussianState, n: float) -> float:
    """Return the predictive's log constant after n rows, without its −½ log |Ψn|."""
    _, d, p = state.root.shape
    kappa, dof = state.hyper[d] + max(n, 0.0), state.dof + max(n, 0.0)
    gammas = math.lgamma((dof + 1) / 2) - math.lgamma((dof + 1 - p) / 2)
    return d / p * gammas + d / 2 * math.log(kappa / (kappa + 1) / math.pi)


@implements(op.refresh, GaussianState)
def _refresh(state: GaussianState, slot: int) -> None:
    stats, centre, scale = state.stats[slot], state.centre[slot], state.whitener[slot]
    _, d, p = state.root.shape
    m, kappa, n = state.prior_mean, state.hyper[d], stats[0]
    for j in range(d):
        centre[j] = (kappa * m[j] + stats[1 + j]) / (kappa + n)
    place, log_det = 1 + d, 0.0
    for first in range(0, d, p):
        for a in range(p):
            j = first + a
            for c in range(a + 1):
                k = first + c
                scatter = stats[place] + kappa * m[j] * m[k] - (kappa + n) * centre[j] * centre[k]
                scale[j, c] = state.coupling[j, c] + scatter
                place += 1
            scale[j, a] += state.hyper[j]
        log_det += invert_cholesky(scale, first, p)
    state.constants[slot, 0] = log_det
    state.constants[slot, 1] = _student_constant(state, n)
    state.constants[slot, 2] = _student_constant(state, n - 1)


@inner
def _take_row(state: GaussianState, row: int) -> None:
    for j in range(state.values.shape[1]):
        state.vectors[1, j] = state.values[row, j]


@implements(op.shift_row, GaussianState)
def _shift_row(state: GaussianState, slot: int, row: int, weight: float) -> None:
    """A row of weight w adds g e eᵀ to Ψn, with e = x − mn and g = w κn / (κn + w)."""
    _, d, p = state.root.shape
    n, constants = state.stats[slot, 0], state.constants[slot]
    step = weight / (state.hyper[d] + n + weight)
    gain, ratio = step * (state.hyper[d] + n), 0.0
    _add_row(state, slot, row, weight)
    if p > 1:
        _take_row(state, row)
        ratio = 1 + gain * whiten_by_lanes(state.whitener, state.centre, slot, state.vectors)
    if not 1 / _STEADY < ratio < _STEADY:
        _refresh(state, slot)
        return
    add_rank_one(state.whitener[slot], d, gain, state.vectors)
    for j in range(d):
        state.centre[slot, j] += step * (state.values[row, j] - state.centre[slot, j])
    constants[0] += math.log(ratio)
    if weight > 0:
        constants[1], constants[2] = _student_constant(state, n + 1), constants[1]
    else:
        constants[1], constants[2] = constants[2], _student_constant(state, n - 2)


@inner
def _log_diagonal_ratio(state: GaussianState, slot: int, gain: float) -> float:
    """Return Σ_j log(1 + g q_j) for the row that was taken. Many factors share one logarithm."""
    total, product = 0.0, 1.0
    for j in range(state.whitener.shape[1]):
        y = state.whitener[slot, j, 0] * (state.vectors[1, j] - state.centre[slot, j])
        product *= max(1 + gain * y * y, 1e-16)
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@implements(op.log_predictives, GaussianState)
def _log_predictives(state: GaussianState, row: int, own: int, slots: Array, out: Array) -> None:
    """Each block is Student's t, from |Ψ with x| = |Ψ without x| (1 + q κn / (κn + 1)).

    Here q = |W (x − mn)|². For the row's own slot the same identity runs backwards.
    """
    _, d, p = state.root.shape
    _take_row(state, row)
    whitener, centre, vectors = state.whitener, state.centre, state.vectors
    stats, constants, kappa, dof = state.stats, state.constants, state.hyper[d], state.dof
    # The distances come first, so that the processor can work on several at once.
    for slot in slots[: len(slots) * (p > 1)]:
        out[np.uint64(slot)] = whiten_by_lanes(whitener, centre, slot, vectors)
    for slot in slots:
        k, is_own = np.uint64(slot), slot == own
        n, sign = stats[k, 0], 1.0 - 2.0 * is_own
        gain = sign * (kappa + n) / (kappa + n + sign)
        if p > 1:
            log_ratio = math.log(max(1 + gain * out[k], 1e-16))
        else:
            log_ratio = _log_diagonal_ratio(state, slot, gain)
        constant = constants[k, 1 + is_own] - constants[k, 0] / 2
        out[k] = constant - sign * (dof + n + sign) / 2 * log_ratio


@implements(op.column_value, GaussianState)
def _column_value(state: GaussianState, row: int, share: float) -> float:
    return state.values[row, int(share * state.values.shape[1])]


@implements(op.log_marginal, GaussianState)
def _log_marginal(state: GaussianState, slot: int) -> float:
    """π^(−nd/2) (κ / κn)^(d/2) |Ψ|^(ν/2) |Ψn|^(−νn/2), times Γ_p(νn/2) / Γ_p(ν/2) a block."""
    _, d, p = state.root.shape
    n, dof = state.stats[slot, 0], state.dof
    value = dof * state.log_det_correlation - (dof + n) * state.constants[slot, 0]
    value -= d * (n * math.log(math.pi) + math.log(1 + n / state.hyper[d]))
    for j in range(d):
        value += dof * math.log(state.hyper[j])
    for a in range(p):
        value += 2 * d / p * (math.lgamma((dof + n - a) / 2) - math.lgamma((dof - a) / 2))
    return value / 2


@implements(op.draw_cluster, GaussianState)
def _draw_cluster(state: GaussianState, rng: np.random.Generator, slot: int) -> None:
    """Draw B = T W, with Bartlett's triangle T, and then μ = mn + B⁻¹ ε / √κn."""
    root, whitener, shift = state.root[slot], state.whitener[slot], state.vectors[0]
    d, p = root.shape
    n = state.stats[slot, 0]
    offset = -d / 2 * LOG_2PI
    for first in range(0, d, p):
        for a in range(p):
            j = first + a
            chi = math.sqrt(2 * rng.standard_gamma((state.dof + n - p + 1 + a) / 2))
            chi = max(chi, 1e-30)
            for c in range(a + 1):
                root[j, c] = chi * whitener[j, c]
            for t in range(a):
                normal = rng.standard_normal()
                for c in range(t + 1):
                    root[j, c] += normal * whitener[first + t, c]
            y = rng.standard_normal() / math.sqrt(state.hyper[d] + n)
            for c in range(a):
                y -= root[j, c] * shift[first + c]
            shift[j] = y / root[j, a]
            state.mean[slot, j] = state.centre[slot, j] + shift[j]
            offset += math.log(root[j, a])
    state.offset[slot] = offset


@inner
def condition(state: GaussianState, slot: int, row: int) -> tuple[int, float]:
    """Return a row's number of gaps, and the log density of its other cells.

    It leaves the row with each gap at its conditional mean in ``vectors[1]``, and in ``square``
    a triangle V such that VᵀV is the gaps' conditional covariance.
    """
    root, mean, v = state.root[slot], state.mean[slot], state.square
    y, x, pulls = state.vectors[0], state.vectors[1], state.vectors[2]
    count = 0
    for j in range(len(mean)):
        x[j] = state.values[row, j]
        if math.isnan(state.recorded[row, j]):
            x[j] = mean[j]
            state.gaps[count] = j
            count += 1
    distance = whiten(root, x, mean, y)
    for a in range(count):
        pulls[a] = pull(root, y, state.gaps[a])
        for c in range(a + 1):
            v[a, c] = precision_entry(root, state.gaps[a], state.gaps[c])
    log_det = invert_cholesky(v, np.int64(0), count)  # type: ignore[arg-type]
    for a in range(count):
        u = 0.0
        for c in range(a + 1):
            u += v[a, c] * pulls[c]
        distance -= u * u
        for c in range(a + 1):
            x[state.gaps[c]] -= v[a, c] * u
    return count, state.offset[slot] + (count * LOG_2PI - log_det - distance) / 2


@implements(op.is_imputed, GaussianState)
def _is_imputed(state: GaussianState, row: int) -> bool:
    return state.has_gaps[row]


@implements(op.log_densities, GaussianState)
def _log_densities(state: GaussianState, rows: Array, slots: Array, out: Array) -> None:
    """The rows are laid side by side, so that the innermost loops run on vectors."""
    _, d, p = state.root.shape
    count, tile = len(rows), state.tile
    y = tile[d]
    for b in range(count):
        for j in range(d):
            tile[j, b] = state.values[rows[b], j]
    for slot in slots:
        root, mean, result = state.root[slot], state.mean[slot], out[slot]
        offset = state.offset[slot]
        for b in range(count):
            result[b] = offset
        for first in range(0, d, p):
            for a in range(p):
                j = first + a
                w, m, x = root[j, a], mean[j], tile[j]
                for b in range(count):
                    y[b] = w * (x[b] - m)
                for c in range(a):
                    w, m, x = root[j, c], mean[first + c], tile[first + c]
                    for b in range(count):
                        y[b] += w * (x[b] - m)
                for b in range(count):
                    result[b] -= 0.5 * y[b] * y[b]
    for b in range(count):
        if state.has_gaps[rows[b]]:
            for slot in slots:
                out[slot, b] = condition(state, slot, rows[b])[1]


@implements(op.expect_cluster, GaussianState)
def _expect_cluster(state: GaussianState, slot: int) -> None:
    """E Σ⁻¹ = νn Ψn⁻¹. A rounded cell is uniform on its interval, with variance step² / 12."""
    root = state.root[slot]
    d, p = root.shape
    n = state.stats[slot, 0]
    dof = state.dof + n
    total = -state.constants[slot, 0] - d * (math.log(math.pi) + 1 / (state.hyper[d] + n))
    for j in range(d):
        state.mean[slot, j] = state.centre[slot, j]
        total += digamma((dof - j % p) / 2)
        for c in range(j % p + 1):
            root[j, c] = math.sqrt(dof) * state.whitener[slot, j, c]
    for j in range(d):
        total -= precision_entry(root, j, j) * state.steps[j] ** 2 / 12
    state.offset[slot] = total / 2


@inner
def square_place(j: int, k: int, d: int, p: int) -> int:
    """Return where Σ x_j x_k stands among a slot's statistics, for j ≥ k in one block."""
    a = j % p
    return 1 + d + (j - a) * (p + 1) // 2 + a * (a + 1) // 2 + k % p


@implements(op.add_expected, GaussianState)
def _add_expected(state: GaussianState, slot: int, row: int, weight: float) -> float:
    """A gap is its conditional Gaussian plus the same uniform noise as a rounded cell has."""
    stats, v = state.stats[slot], state.square
    _, d, p = state.root.shape
    count = condition(state, slot, row)[0] if state.has_gaps[row] else 0
    _add_moments(stats, state.vectors[1] if count else state.values[row], d, p, weight)
    place = d
    for first in range(0, d, p):
        for a in range(p):
            place += a + 1
            stats[place] += weight * state.steps[first + a] ** 2 / 12
    entropy = count * (LOG_2PI + 1) / 2
    for a in range(count):
        entropy += math.log(v[a, a])
        for c in range(a + 1):
            j, k = state.gaps[a], state.gaps[c]
            if j // p == k // p:
                for t in range(a, count):
                    stats[square_place(j, k, d, p)] += weight * v[t, a] * v[t, c]
    return entropy
