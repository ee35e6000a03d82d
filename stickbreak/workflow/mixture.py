"""A mixture's runners, and its draws made into a fit."""

from typing import Any

from stickbreak.inference.mixture_runners import runners
from stickbreak.inference.runner import Draws, Settings
from stickbreak.models.mixture import Mixture
from stickbreak.processes.priors import Gamma
from stickbreak.results.mixture import MixtureFit
from stickbreak.results.mixture_clusters import find_clusters, pool
from stickbreak.results.mixture_data import observed
from stickbreak.results.mixture_draws import Mixtures
from stickbreak.results.tree import build_tree

__all__ = ["assemble", "runners"]


def assemble(model: Mixture, data: Any, settings: Settings, draws: Draws) -> MixtureFit:
    """Find the representative partition, align the draws with it, and label them."""
    component = model.component
    n_components = model.process["n_components"]
    mixtures = Mixtures.of(component, draws.values)
    clusters = find_clusters(mixtures, data, n_components, settings.rng("partition"))
    pooled = pool(mixtures, clusters)
    names = [*map(str, range(clusters.n_clusters)), "other"]
    if clusters.n_clusters == n_components and not pooled["weights"][:, -1].any():
        names.pop()

    shape = draws.values["weights"].shape[:2]
    posterior = {
        name: values.reshape(*shape, *values.shape[1:])[:, :, : len(names)]
        for name, values in pooled.items()
    }
    for name in ("alpha", "n_clusters", *component.shared_dims):
        if name in draws.values:
            posterior[name] = draws.values[name]
    table = observed(data)
    groups: dict[str, Any] = {
        "posterior": posterior,
        "traces": draws.traces if draws.stride > 1 else {},
        "sample_stats": draws.stats,
        "observed_data": table.variables,
        "constant_data": {} if isinstance(model.alpha, Gamma) else {"alpha": model.alpha},
    }
    dims = {name: ("cluster", *own) for name, own in {"weights": (), **component.dims}.items()}
    idata = build_tree(
        groups,
        dims | component.shared_dims | table.dims,
        {"cluster": names} | table.coords | component.coords(data),
    )
    return MixtureFit(model, data, idata, settings, draws, clusters)
