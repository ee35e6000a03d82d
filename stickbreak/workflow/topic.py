"""The topic models' runners, and their draws made into a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stickbreak.data.corpus import Corpus
from stickbreak.diagnostics import topic_alignment as alignment
from stickbreak.diagnostics.relabel import by_size, permute
from stickbreak.diagnostics.topic_stability import SAME, overlaps
from stickbreak.inference.runner import APPROXIMATE, Draws, Settings
from stickbreak.inference.topic_runners import runners
from stickbreak.models.hdp import HDP
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma
from stickbreak.results.topic import TopicFit
from stickbreak.results.topic_tables import OTHER
from stickbreak.results.tree import build_group, build_tree

__all__ = ["assemble", "runners"]

_CONCENTRATIONS = ("alpha", "eta", "gamma")
_DIMS = {
    "theta": ["document", "topic"],
    "phi": ["topic", "word"],
    "weights": ["topic"],
    "word_counts": ["word"],
}
_MEAN_DIMS = {
    "theta": ["chain", "document", "topic"],
    "phi": ["chain", "topic", "word"],
    "alpha": ["chain", "topic"],
    "tokens": ["chain", "topic"],
    "overlap": ["chain", "topic"],
}


def _n_fixed(model: Any) -> int:
    """Return how many labels, from the first, have a meaning of their own and so keep it."""
    if isinstance(model, HDP):
        return 1
    alpha = model.alpha if isinstance(model.alpha, tuple) else ()
    unlike_last = [topic + 1 for topic, own in enumerate(alpha) if own != alpha[-1]]
    return max([len(model.seed_words or ()), *unlike_last])


def _best_chain(draws: Draws) -> int:
    if "log_likelihood" in draws.traces:
        return int(draws.traces["log_likelihood"].mean(axis=1).argmax())
    return int(np.argmax([run[~np.isnan(run)][-1] for run in draws.extras["objective"]]))


def _names(model: Any, n_shown: int) -> pd.Index:
    if isinstance(model, HDP):
        return pd.Index([*range(n_shown), OTHER], dtype=object)
    seeded = list(model.seed_words or ())
    return pd.Index([*seeded, *range(len(seeded), n_shown)]) if seeded else pd.RangeIndex(n_shown)


def _by_draw(values: Array) -> Array:
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def _order_draws(values: dict[str, Array], order: Array, pool: bool) -> dict[str, Array]:
    """Put every variable that has a topic axis in the ``order`` (chain, draw, topic)."""
    ordered = {}
    for name, draws in values.items():
        flat = _by_draw(draws)
        if name == "phi":
            weights = _by_draw(values["weights"]) if pool else None
            flat = alignment.select_topics(flat, _by_draw(order), weights)
        elif draws.ndim > 2:
            flat = alignment.select_shares(flat, _by_draw(order), pool)
        ordered[name] = flat.reshape(*draws.shape[:2], *flat.shape[1:])
    return ordered


def _order_means(means: alignment.Means, labels: Array, pool: bool) -> dict[str, Array]:
    return {
        "phi": alignment.select_topics(means.phi, labels, means.alpha if pool else None),
        "theta": alignment.select_shares(means.theta, labels, pool),
        "alpha": alignment.select_shares(means.alpha, labels, pool),
        "tokens": alignment.select_shares(means.tokens, labels, pool),
    }


def assemble(model: Any, corpus: Corpus, settings: Settings, draws: Draws) -> TopicFit:
    """Give the topics of every draw and chain one numbering, and label them."""
    pool, n_fixed, best = isinstance(model, HDP), _n_fixed(model), _best_chain(draws)
    phi = draws.values["phi"]
    # Draws from a variational fit are all from one mode, so their labels hold.
    held = phi.shape[2] if settings.method in APPROXIMATE else n_fixed
    within = alignment.order_draws(phi, corpus.word_counts, held)
    means = alignment.chain_means(draws, within, corpus.lengths)
    if pool:
        weights = permute(draws.values["weights"][best], within[best])
        shown = alignment.lasting_topics(weights, means.tokens[best])
    else:
        shown = np.r_[:n_fixed, n_fixed + by_size(means.tokens[best, n_fixed:])]
    labels = alignment.match_chains(means.phi, best, shown, n_fixed)
    overlap = overlaps(alignment.select_topics(means.phi, labels, None), best)
    averaged = len(labels) > 1 and bool((overlap >= SAME).all())
    if averaged:
        sizes = np.take_along_axis(means.tokens, labels, axis=1).sum(axis=0)
        final = by_size(np.where(shown < n_fixed, np.inf, sizes))
        labels, overlap = labels[:, final], overlap[:, final]

    order = np.take_along_axis(within, labels[:, None], axis=2)
    posterior = _order_draws(draws.values, order, pool)
    n_draws = next(iter(draws.traces.values()), phi).shape[1]
    traces = _order_draws(draws.traces, order.repeat(draws.stride, axis=1)[:, :n_draws], pool)
    posterior.pop("log_likelihood", None)
    stats = dict(draws.stats)
    if "log_likelihood" in traces:
        stats["word_log_likelihood"] = traces.pop("log_likelihood")

    priors = {name: getattr(model, name, None) for name in _CONCENTRATIONS}
    fixed = {name: x for name, x in priors.items() if not isinstance(x, Gamma | None)}
    if not pool and "alpha" in fixed:
        fixed["alpha"] = np.broadcast_to(fixed["alpha"], len(shown)).copy()
    groups = {
        "posterior": posterior,
        "sample_stats": stats,
        "traces": traces if draws.stride > 1 else {},
        "observed_data": {"word_counts": corpus.word_counts},
        "constant_data": fixed,
    }
    coords = {"document": corpus.ids, "word": corpus.vocabulary, "topic": _names(model, len(shown))}
    idata = build_tree(groups, _DIMS | ({} if pool else {"alpha": ["topic"]}), coords)
    if draws.stride > 1:
        kept = draws.stride * np.arange(phi.shape[1])
        idata["posterior"] = idata["posterior"].to_dataset().assign_coords(draw=kept)
    if pool:
        overlap = np.pad(overlap, ((0, 0), (0, 1)), constant_values=np.nan)
    moments = _order_means(means, labels, pool) | {"overlap": overlap}
    idata["means"] = build_group(moments, _MEAN_DIMS, coords, sampled=False)

    extras = {name: x for name, x in draws.extras.items() if not name.endswith("_mean")}
    if pool:
        # The tables pool the topics that only some chains have, but scores use them all.
        extras |= {"phi_mean": means.phi, "alpha_mean": means.alpha}
    else:
        extras["order"] = order.astype(np.min_scalar_type(len(shown)))
    # Pooling cannot be undone, so an HDP's chains can go on only from their own draws.
    lean = replace(draws, values=draws.values if pool and draws.chains else {}, extras=extras)
    return TopicFit(model, corpus, idata, settings, lean, None if averaged else best)
