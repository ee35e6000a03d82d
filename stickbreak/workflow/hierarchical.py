"""The hierarchical Dirichlet-multinomial's runners, and its draws made into a fit."""

from dataclasses import replace

from stickbreak.data.covariates import CovariateCounts
from stickbreak.inference.hierarchical import RUNNERS
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.models.hierarchical import HierarchicalDirichletMultinomial, Table, counts_of
from stickbreak.results.dirichlet import observed_counts
from stickbreak.results.hierarchical import HierarchicalFit
from stickbreak.results.tree import build_tree

_DIMS = {
    "proportions": ["category"],
    "coefficients": ["term", "category"],
    "counts": ["row", "category"],
}


def runners(model: HierarchicalDirichletMultinomial) -> dict[str, Runner]:
    """Return the runners by method."""
    return RUNNERS


def assemble(
    model: HierarchicalDirichletMultinomial, data: Table, settings: Settings, draws: Draws
) -> HierarchicalFit:
    """Label the draws."""
    counts = counts_of(data)
    groups = {
        "posterior": draws.values,
        "sample_stats": draws.stats,
        "observed_data": observed_counts(counts),
    }
    terms = list(data.design.names) if isinstance(data, CovariateCounts) else []
    coords = {"row": counts.rows, "category": counts.categories, "term": terms}
    idata = build_tree(groups, _DIMS, coords)
    return HierarchicalFit(model, data, idata, settings, replace(draws, values={}))
