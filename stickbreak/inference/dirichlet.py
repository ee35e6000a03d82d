"""The runners of the Dirichlet-multinomial. Each returns draws of ``log_p``."""

from functools import lru_cache
from typing import Any

import numpy as np

from stickbreak.data.counts import Counts
from stickbreak.inference.advi import fit_advi
from stickbreak.inference.chains import chain_generators
from stickbreak.inference.nuts import compile_model, require_room, sample_compiled
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.limits import DRAW_BUDGET
from stickbreak.models.dirichlet_multinomial import DirichletMultinomial
from stickbreak.processes.dirichlet import draw_dirichlet


def _default_draws(counts: Counts, chains: int) -> int:
    """Return 4,000 draws in all, or as few as 1,000 if p and log p would overrun the budget."""
    affordable = DRAW_BUDGET // (16 * len(counts.categories))
    return int(np.clip(affordable, 1000, 4000)) // chains


def _exact(model: DirichletMultinomial, counts: Counts, settings: Settings) -> Draws:
    alpha = model.posterior(counts).to_numpy()
    require_room(settings, len(alpha))
    log_p = [
        draw_dirichlet(alpha, settings.draws, log=True, random_seed=rng)
        for rng in chain_generators(settings)
    ]
    return Draws({"log_p": np.array(log_p)})


@lru_cache(maxsize=8)
def _compiled(n_categories: int) -> Any:
    """Compile the graph once for each size. Alpha and the counts are data that can be swapped."""
    blank = DirichletMultinomial().to_pymc(np.zeros(n_categories), mutable=True)
    return compile_model(blank, ["log_p"])


def _nuts(model: DirichletMultinomial, counts: Counts, settings: Settings) -> Draws:
    require_room(settings, 2 * len(counts.categories))
    compiled = _compiled(len(counts.categories)).with_data(
        alpha=model.prior(counts).to_numpy(copy=True), n=counts.matrix.sum(axis=0).astype(float)
    )
    return sample_compiled(compiled, settings, ["log_p"])


def _advi(model: DirichletMultinomial, counts: Counts, settings: Settings) -> Draws:
    return fit_advi(model.to_pymc(counts, mutable=True), settings, ["log_p"], initial_sd=0.5)


RUNNERS = {
    "exact": Runner(_exact, lambda _, counts: {"draws": _default_draws(counts, 4), "chains": 4}),
    "nuts": Runner(
        _nuts,
        lambda _, counts: {
            "draws": _default_draws(counts, 4),
            "tune": 500,
            "thin": 1,
            "chains": 4,
            "nuts": {"target_accept": 0.9},
        },
    ),
    "advi": Runner(_advi, lambda _, counts: {"draws": _default_draws(counts, 1), "tune": 5000}),
}
