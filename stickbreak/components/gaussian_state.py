"""The compiled operations of the Gaussian component.

The d columns fall into independent blocks of p: one block of d under a full covariance, d blocks
of one under a diagonal. A block-diagonal lower triangle is stored as a (d, p) array, whose entry
[first + a, c] is entry (a, c) of the block that starts at column ``first``.

Each block has Σ ~ InverseWishart(ν, Ψ) and μ | Σ ~ N(m, Σ / κ). After n rows,

    κn = κ + n,   νn = ν + n,   mn = (κ m + Σx) / κn,   Ψn = Ψ + κ m mᵀ + Σ x xᵀ − κn mn mnᵀ.
"""

import math
from typing import NamedTuple

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import implements, inner
from stickbreak.processes.compiled import Array, digamma
from stickbreak.processes.concentration import set_term, update_concentration

LOG_2PI = math.log(2 * math.pi)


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
    #: mn; W with WᵀW = Ψn⁻¹; log |Ψn| and the predictive's log constant.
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


@inner
def _invert_cholesky(matrix: Array, first: int, size: int) -> float:
    """Replace a block A = L Lᵀ by L⁻¹, and return log |A|."""
    log_det = 0.0
    for a in range(size):
        for c in range(a + 1):
            entry = matrix[first + a, c]
            for t in range(c):
                entry -= matrix[first + a, t] * matrix[first + c, t]
            if c < a:
                matrix[first + a, c] = entry * matrix[first + c, c]
            else:
                # Rounding error must not make a pivot negative.
                pivot = max(entry, 1e-15 * abs(matrix[first + a, a]))
                log_det += math.log(pivot)
                matrix[first + a, a] = 1 / math.sqrt(pivot)
    for a in range(size):
        for c in range(a):
            entry = 0.0
            for t in range(c, a):
                entry += matrix[first + a, t] * matrix[first + t, c]
            matrix[first + a, c] = -entry * matrix[first + a, a]
    return log_det


@inner
def _whiten(factor: Array, x: Array, centre: Array, out: Array) -> float:
    """Set out = factor (x − centre), and return its squared length.

    Here and below, a running block start and unsigned indices spare a division and a sign test.
    """
    d, p = factor.shape
    length, first = 0.0, 0
    for j in range(d):
        first = j if j - first == p else first
        y = 0.0
        for c in range(j - first + 1):
            k = np.uint64(first + c)
            y += factor[j, c] * (x[k] - centre[k])
        out[j] = y
        length += y * y
    return length


@inner
def _precision(root: Array, j: int, k: int) -> float:
    """Return entry (j, k) of BᵀB, for j ≥ k."""
    p = root.shape[1]
    first = j - j % p
    total = 0.0
    if k >= first:
        for t in range(j, first + p):
            total += root[t, j - first] * root[t, k - first]
    return total


@inner
def _pull(root: Array, whitened: Array, j: int) -> float:
    """Return entry j of Bᵀ y, which is Σ⁻¹ (x − μ) when y = B (x − μ)."""
    p = root.shape[1]
    a = j % p
    total = 0.0
    for t in range(j, j - a + p):
        total += root[t, a] * whitened[t]
    return total


@inner
def _add_moments(stats: Array, x: Array, p: int, weight: float) -> None:
    d = len(x)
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
    _add_moments(state.stats[slot], state.values[row], state.root.shape[2], weight)


@inner
def _student_constant(kappa: float, dof: float, d: int, p: int) -> float:
    """Return the predictive's log constant, without its −½ log |Ψn|."""
    gammas = math.lgamma((dof + 1) / 2) - math.lgamma((dof + 1 - p) / 2)
    return d / p * gammas + d / 2 * math.log(kappa / (kappa + 1) / math.pi)


@implements(op.refresh, GaussianState)
def _refresh(state: GaussianState, slot: int) -> None:
    stats, centre, scale = state.stats[slot], state.centre[slot], state.whitener[slot]
    d, p = scale.shape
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
        log_det += _invert_cholesky(scale, first, p)
    state.constants[slot, 0] = log_det
    state.constants[slot, 1] = _student_constant(kappa + n, state.dof + n, d, p) - log_det / 2


@implements(op.log_predictives, GaussianState)
def _log_predictives(state: GaussianState, row: int, own: int, slots: Array, out: Array) -> None:
    """Each block is Student's t, from |Ψ with x| = |Ψ without x| (1 + q κn / (κn + 1)).

    Here q = |W (x − mn)|². For the row's own slot the same identity runs backwards.
    """
    _, d, p = state.root.shape
    x, y = state.values[row], state.vectors[0]
    for slot in slots:
        n = state.stats[slot, 0]
        kappa, dof = state.hyper[d] + n, state.dof + n
        if slot == own:
            gain, power = -kappa / (kappa - 1), (dof - 1) / 2
            value = _student_constant(kappa - 1, dof - 1, d, p) - state.constants[slot, 0] / 2
        else:
            gain, power, value = kappa / (kappa + 1), -(dof + 1) / 2, state.constants[slot, 1]
        q = _whiten(state.whitener[slot], x, state.centre[slot], y)
        ratio = 1.0
        for block in range(1 if p == d else d):
            ratio *= max(1 + gain * (q if p == d else y[block] * y[block]), 1e-16)
            if not 1e-100 < ratio < 1e100:
                value += power * math.log(ratio)
                ratio = 1.0
        out[slot] = value + power * math.log(ratio)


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
def _condition(state: GaussianState, slot: int, row: int) -> tuple[int, float]:
    """Return a row's number of gaps, and the log density of its other cells.

    It leaves the row with each gap at its conditional mean in ``vectors[1]``, and in ``square``
    a triangle V such that VᵀV is the gaps' conditional covariance.
    """
    root, mean, v = state.root[slot], state.mean[slot], state.square
    y, x, pulls = state.vectors[0], state.vectors[1], state.vectors[2]
    count = 0
    for j in range(len(x)):
        x[j] = state.values[row, j]
        if math.isnan(state.recorded[row, j]):
            x[j] = mean[j]
            state.gaps[count] = j
            count += 1
    distance = _whiten(root, x, mean, y)
    for a in range(count):
        pulls[a] = _pull(root, y, state.gaps[a])
        for c in range(a + 1):
            v[a, c] = _precision(root, state.gaps[a], state.gaps[c])
    log_det = _invert_cholesky(v, np.int64(0), count)  # type: ignore[arg-type]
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
                out[slot, b] = _condition(state, slot, rows[b])[1]


@inner
def _draw_gaps(state: GaussianState, rng: np.random.Generator, slot: int, row: int) -> None:
    count = _condition(state, slot, row)[0]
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
    _whiten(root, x, state.mean[max(slot, 0)], y)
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
            total += _precision(state.root[slot], j, j)
        else:
            total += _whiten(state.root[slot], state.mean[slot], state.prior_mean, state.vectors[0])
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
        total -= _precision(root, j, j) * state.steps[j] ** 2 / 12
    state.offset[slot] = total / 2


@inner
def _square_place(j: int, k: int, d: int, p: int) -> int:
    """Return where Σ x_j x_k stands among a slot's statistics, for j ≥ k in one block."""
    a = j % p
    return 1 + d + (j - a) * (p + 1) // 2 + a * (a + 1) // 2 + k % p


@implements(op.add_expected, GaussianState)
def _add_expected(state: GaussianState, slot: int, row: int, weight: float) -> float:
    """A gap is its conditional Gaussian plus the same uniform noise as a rounded cell has."""
    stats, v = state.stats[slot], state.square
    _, d, p = state.root.shape
    count = _condition(state, slot, row)[0] if state.has_gaps[row] else 0
    _add_moments(stats, state.vectors[1] if count else state.values[row], p, weight)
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
                    stats[_square_place(j, k, d, p)] += weight * v[t, a] * v[t, c]
    return entropy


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
