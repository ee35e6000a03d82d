"""The Dirichlet-multinomial's runners, and its draws made into a fit."""

from dataclasses import replace

import numpy as np

from stickbreak.data.counts import Counts
from stickbreak.inference.dirichlet import RUNNERS
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.models.dirichlet_multinomial import DirichletMultinomial
from stickbreak.results.dirichlet import DirichletFit, observed_counts, without_lone_row
from stickbreak.results.tree import build_tree

_DIMS = {
    "p": ["category"],
    "log_p": ["category"],
    "alpha": ["category"],
    "n": ["category"],
    "counts": ["row", "category"],
}


def runners(model: DirichletMultinomial) -> dict[str, Runner]:
    """Return the runners by method."""
    return RUNNERS


def assemble(
    model: DirichletMultinomial, counts: Counts, settings: Settings, draws: Draws
) -> DirichletFit:
    """Label the draws."""
    log_p = draws.values["log_p"]
    groups = {
        "posterior": {"p": np.exp(log_p), "log_p": log_p},
        "sample_stats": draws.stats,
        "observed_data": observed_counts(counts),
        "constant_data": {
            "alpha": model.prior(counts),
            "n": counts.matrix.sum(axis=0).astype(float),
        },
    }
    idata = build_tree(groups, _DIMS, {"row": counts.rows, "category": counts.categories})
    idata = idata.map_over_datasets(without_lone_row)
    return DirichletFit(model, counts, idata, settings, replace(draws, values={}))
