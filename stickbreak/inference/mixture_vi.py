"""Variational inference for a mixture: the best of several ascents, and draws from it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components.operations import for_state
from stickbreak.inference.chains import Tick, run_chains
from stickbreak.inference.kernels.mixture_sweep import draw_clusters
from stickbreak.inference.kernels.mixture_vi import draw_assignments
from stickbreak.inference.mixture_ascent import (
    ALPHA_GRID,
    FIRST_STAGE_ROWS,
    Ascent,
    expected_log_weights,
    most_clusters,
    stick_shapes,
    weights_term,
)
from stickbreak.inference.mixture_gibbs import label_type
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.inference.stacking import budget_stride, stack
from stickbreak.models.mixture import DPMixture, Mixture
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma
from stickbreak.processes.sticks import stick_weights


class Optimum(NamedTuple):
    """Where one ascent ended. The clusters fill the state's first slots, largest first."""

    state: Any
    sizes: Array
    alpha: float
    bounds: list[float]
    converged: bool


def _ascend(
    model: Mixture, data: Any, passes: int, rng: np.random.Generator, tick: Tick
) -> Optimum:
    ascent = Ascent(model, data, rng, tick, passes)
    clusters = ascent.run()
    clusters = clusters.take(np.argsort(-clusters.sizes, kind="stable"))
    state = ascent.load(clusters.stats)
    return Optimum(state, clusters.sizes, ascent.alpha, ascent.bounds, ascent.passes_left > 0)


def _draw_alphas(model: Mixture, prior: Gamma, sizes: Array, rng: Any, n: int) -> Array:
    """Draw α in proportion to the exponential of the bound, on a fine grid."""
    alphas = prior.mean * ALPHA_GRID
    logs = weights_term(model, sizes, alphas[:, None])
    masses = np.exp(logs - logs.max())
    jitter = (alphas[1] / alphas[0]) ** rng.uniform(-0.5, 0.5, n)
    return rng.choice(alphas, n, p=masses / masses.sum()) * jitter


def _draw(model: Mixture, n_rows: int, best: Optimum, settings: Settings) -> tuple[dict, int]:
    """Return the kept draws from q, and their stride."""
    component, state, k = model.component, best.state, len(best.sizes)
    rng, slots = settings.rng("vi draws"), np.arange(k)
    stride = budget_stride(1, settings.draws, 2.0 * n_rows + 16.0 * state.stats[:k].size)
    n = -(-settings.draws // stride)

    assignments: Array = np.empty((n, n_rows), label_type(k))
    log_weights = expected_log_weights(model, best.sizes, best.alpha)
    for_state(draw_assignments, state)(state, rng, log_weights, assignments)
    sizes = np.array([np.bincount(seats, minlength=k) for seats in assignments])

    def draw_one() -> dict[str, Array]:
        for_state(draw_clusters, state)(state, rng, slots)
        return component.parameters(state, slots) | component.shared(state)

    values = stack([draw_one() for _ in range(n)])
    broken, rest = stick_shapes(model, best.sizes, best.alpha)
    fractions = np.ones((n, k))
    fractions[:, : len(broken)] = rng.beta(broken, rest, (n, len(broken)))
    weights = stick_weights(fractions)
    values |= {
        "assignments": assignments,
        "sizes": sizes,
        "n_clusters": np.count_nonzero(sizes, axis=1),
        "weights": np.maximum(weights[:, :-1], 1e-300),
        "rest": weights[:, -1],
    }
    if isinstance(model.alpha, Gamma):
        values["alpha"] = _draw_alphas(model, model.alpha, best.sizes, rng, n)
    return {name: array[None] for name, array in values.items()}, stride


def _run(model: Mixture, data: Any, settings: Settings) -> Draws:
    optima, complete = run_chains(partial(_ascend, model, data, settings.tune), settings)
    best = max(optima, key=lambda optimum: optimum.bounds[-1])
    values, stride = _draw(model, len(data), best, settings)
    small = ("n_clusters", "alpha", *model.component.shared_dims)
    extras: dict[str, Any] = {"bound": np.array(best.bounds)}
    binds = len(best.sizes) == most_clusters(model)
    if isinstance(model, DPMixture) and (binds or model.truncation):
        extras |= {"truncation": most_clusters(model), "truncation_binds": binds}
    return Draws(
        values,
        traces={name: values[name] for name in small if name in values},
        stride=stride,
        complete=complete,
        converged=best.converged,
        extras=extras,
    )


def _defaults(model: Mixture, data: Any) -> dict[str, Any]:
    small = len(data) <= FIRST_STAGE_ROWS and len(data) * model.component.width(data) <= 10**6
    return {"draws": 1000 if small else 100, "tune": 5000, "chains": 4 if small else 1}


VI = Runner(_run, _defaults)
