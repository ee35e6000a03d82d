"""The runners of the hierarchical Dirichlet-multinomial.

NUTS gets a compiled log density from the disk cache, so that no graph is compiled for each fit.
"""

import math
from typing import Any

import numpy as np
from scipy.special import softmax

from stickbreak.components.overdispersed_mode import pooled_mode
from stickbreak.components.overdispersed_terms import Terms, collect_terms
from stickbreak.inference.advi import fit_advi
from stickbreak.inference.kernels.hierarchical import Geometry, log_density, unpack
from stickbreak.inference.nuts import sample_compiled
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.limits import DRAW_BUDGET
from stickbreak.models.hierarchical import (
    HierarchicalDirichletMultinomial,
    Layout,
    Table,
    counts_of,
    layout_of,
)
from stickbreak.processes.compiled import Array


def geometry_of(model: HierarchicalDirichletMultinomial, layout: Layout) -> Geometry:
    """Return coordinates in which the posterior is roughly a standard normal."""
    mode = pooled_mode(layout.counts.matrix, model.alpha)
    mean_squares = np.mean(layout.design[layout.groups] ** 2, axis=0)
    shapes = mode.information + model.alpha
    precision = np.outer(mean_squares, mode.information) + model.effect_sd**-2
    log_rates = np.log(shapes) - mode.log_shares
    return Geometry(
        design=np.column_stack([np.ones(len(layout.design)), layout.design]).copy(order="C"),
        centre=np.log(np.maximum(shapes, 1)) - log_rates,
        scale=np.maximum(np.vstack([shapes, precision]), 1) ** -0.5,
        stretched=shapes < 1,
        log_rates=log_rates,
        total_shape=float(shapes.sum()),
        pin=precision / np.sqrt(precision.sum(axis=1, keepdims=True)),
        start_log_total=mode.log_total,
        alpha=model.alpha,
        log_total_mean=model.log_concentration_mean,
        log_total_sd=model.log_concentration_sd,
        effect_sd=model.effect_sd,
    )


def _for_nutpie(geometry: Geometry, terms: Terms, basis: Array) -> Any:
    """Wrap the compiled density as a nutpie model whose draws are the model's variables."""
    from nutpie.compiled_pyfunc import PyFuncModel, from_pyfunc

    def make_density() -> Any:
        table = np.empty((len(terms.counts), 3))
        return lambda position: log_density(position, geometry, terms, table)

    def expand(position: Array) -> dict[str, Array]:
        theta = np.empty(geometry.scale.shape)
        concentration = np.array(math.exp(unpack(position, geometry, theta)))
        values = {"proportions": softmax(theta[0]), "concentration": concentration}
        if len(basis):
            values["coefficients"] = basis @ (theta[1:] - theta[1:].mean(axis=1, keepdims=True))
        return values

    def start(seed: int) -> Array:
        return np.random.default_rng(seed).uniform(-2, 2, 1 + geometry.scale.size)

    # Compiling here, and not in a sampler's thread, lets Ctrl-C and errors through.
    make_density()(start(0))
    shapes = {name: value.shape for name, value in expand(start(0)).items()}

    class Compiled(PyFuncModel):
        """nutpie's own ``shapes`` raises an AttributeError."""

        @property
        def shapes(self) -> dict[str, tuple[int, ...]]:
            return shapes

    model = from_pyfunc(
        len(start(0)),
        make_density,
        lambda *_: expand,
        [np.dtype(float)] * len(shapes),
        list(shapes.values()),
        list(shapes),
        make_initial_point_fn=start,
    )
    return Compiled(**vars(model))


def _nuts(model: HierarchicalDirichletMultinomial, data: Table, settings: Settings) -> Draws:
    layout = layout_of(data)
    terms = collect_terms(layout.counts.matrix, layout.groups)
    compiled = _for_nutpie(geometry_of(model, layout), terms, layout.basis)
    return sample_compiled(compiled, settings, list(compiled.shapes))


def _advi(model: HierarchicalDirichletMultinomial, data: Table, settings: Settings) -> Draws:
    mode = pooled_mode(counts_of(data).matrix, model.alpha)
    start = {"log_proportions": mode.log_shares, "concentration": math.exp(mode.log_total)}
    names = ["proportions", "concentration", *(["coefficients"] if model.formula else [])]
    return fit_advi(model.to_pymc(data), settings, names, start)


def _nuts_defaults(model: HierarchicalDirichletMultinomial, data: Table) -> dict[str, Any]:
    """Return 1,000 draws a chain, or as few as 250 if more would overrun the memory budget."""
    counts, _, design, _ = layout_of(data)
    affordable = DRAW_BUDGET // (4 * 24 * (1 + design.shape[1]) * len(counts.categories))
    return {
        "draws": int(np.clip(affordable // 50 * 50, 250, 1000)),
        "tune": 400,
        "thin": 1,
        "chains": 4,
        "nuts": {"target_accept": 0.9},
    }


RUNNERS = {
    "nuts": Runner(_nuts, _nuts_defaults),
    "advi": Runner(_advi, lambda *_: {"draws": 2000, "tune": 3000}),
}
