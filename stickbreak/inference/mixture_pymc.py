"""NUTS and ADVI on a mixture's PyMC model, with assignments drawn from their conditional."""

from dataclasses import replace
from typing import Any

import numpy as np

from stickbreak.inference.advi import fit_advi
from stickbreak.inference.mixture_gibbs import label_type
from stickbreak.inference.nuts import sample_nuts
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.inference.stacking import budget_stride
from stickbreak.models.mixture import TRUNCATION_ERROR, DPMixture, Mixture
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma

#: Log densities are computed for about this many (cluster, row) pairs at a time.
_PAIRS = 2**21


def _traced(model: Mixture) -> list[str]:
    alpha = ["alpha"] if isinstance(model.alpha, Gamma) else []
    return [*alpha, *model.component.shared_dims]


def _variables(model: Mixture) -> list[str]:
    return ["weights", *model.component.dims, *_traced(model)]


def _seat(
    model: Mixture, data: Any, values: dict[str, Array], rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return `draw_assignments`, and each draw's log likelihood."""
    n_draws, n_slots = values["weights"].shape
    parameters = {name: np.concatenate(values[name]) for name in model.component.dims}
    logs = model.component.log_density(data, parameters).reshape(n_draws, n_slots, -1)
    logs += np.log(values["weights"])[:, :, None]
    largest = logs.max(axis=1, keepdims=True)
    below = np.exp(logs - largest).cumsum(axis=1)
    heights = rng.random((n_draws, 1, len(data))) * below[:, -1:]
    seats: Array = (heights >= below[:, :-1]).sum(axis=1, dtype=label_type(n_slots))
    return seats, (largest + np.log(below[:, -1:])).sum(axis=(1, 2))


def draw_assignments(
    model: Mixture, data: Any, values: dict[str, Array], rng: np.random.Generator
) -> Array:
    """Draw z_i = k with probability ∝ w_k f(x_i | θ_k), for draws along the first axis."""
    return _seat(model, data, values, rng)[0]


def _with_assignments(model: Mixture, data: Any, settings: Settings, draws: Draws) -> Draws:
    """Return the draws of a PyMC model in the layout that every mixture runner has."""
    values = draws.values | {"weights": np.maximum(draws.values["weights"], 1e-300)}
    chains, length, n_slots = values["weights"].shape
    stride = budget_stride(chains, length, 4.0 * len(data))
    rng, batch = settings.rng("assignments"), max(1, _PAIRS // (n_slots * len(data)))
    sizes, fits = np.empty((chains, length, n_slots), np.int64), np.empty((chains, length))
    assignments = np.empty((chains, -(-length // stride), len(data)), label_type(n_slots))
    for chain in range(chains):
        for first in range(0, length, batch):
            some = {name: array[chain, first : first + batch] for name, array in values.items()}
            seated, fits[chain, first : first + batch] = _seat(model, data, some, rng)
            for draw, seats in enumerate(seated, first):
                sizes[chain, draw] = np.bincount(seats, minlength=n_slots)
                if draw % stride == 0:
                    assignments[chain, draw // stride] = seats
    values |= {"sizes": sizes, "n_clusters": np.count_nonzero(sizes, axis=-1)}
    traces = {name: values[name] for name in ("n_clusters", *_traced(model))}
    traces["log_likelihood"] = fits
    values["rest"] = np.zeros((chains, length))
    values = {name: array[:, ::stride] for name, array in values.items()}
    extras = dict(draws.extras)
    if isinstance(model, DPMixture):
        binds = bool((sizes[..., -1] > 0).mean() > 2 * TRUNCATION_ERROR)
        extras |= {"truncation": n_slots, "truncation_binds": binds}
    values["assignments"] = assignments
    return replace(draws, values=values, traces=traces, stride=draws.stride * stride, extras=extras)


def _run_nuts(model: Mixture, data: Any, settings: Settings) -> Draws:
    draws = sample_nuts(model.to_pymc(data), settings, _variables(model))
    return _with_assignments(model, data, settings, draws)


def _run_advi(model: Mixture, data: Any, settings: Settings) -> Draws:
    draws = fit_advi(model.to_pymc(data), settings, _variables(model))
    return _with_assignments(model, data, settings, draws)


def _nuts_defaults(model: Mixture, data: Any) -> dict[str, Any]:
    return {"draws": 1000, "tune": 1000, "thin": 1, "chains": 4, "nuts": {"target_accept": 0.95}}


def _advi_defaults(model: Mixture, data: Any) -> dict[str, Any]:
    return {"draws": 1000, "tune": 10_000}


NUTS = Runner(_run_nuts, _nuts_defaults)
ADVI = Runner(_run_advi, _advi_defaults)
