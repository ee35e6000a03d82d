"""NUTS and ADVI on a topic model's PyMC form, in the layout that the Gibbs samplers return."""

from dataclasses import replace
from typing import Any

import numpy as np

from stickbreak.data.corpus import Corpus
from stickbreak.inference.advi import fit_advi
from stickbreak.inference.kernels.topic_updates import draw_topics
from stickbreak.inference.nuts import sample_nuts
from stickbreak.inference.runner import Draws, Settings
from stickbreak.inference.stacking import budget_stride
from stickbreak.inference.topic_fold_in import word_log_likelihood
from stickbreak.inference.topic_gibbs import by_document
from stickbreak.models.hdp import HDP
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma


def _learned(model: Any) -> list[str]:
    return [n for n in ("alpha", "gamma", "eta") if isinstance(getattr(model, n, None), Gamma)]


def _names(model: Any) -> list[str]:
    return ["theta", "phi", *(["weights"] if isinstance(model, HDP) else []), *_learned(model)]


def _occupied(corpus: Corpus, theta: Array, phi: Array, rng: np.random.Generator) -> Array:
    """Draw each token's topic in every draw, and return which topics got any."""
    tokens, occupied = by_document(corpus.matrix), np.zeros(phi.shape[:-1], bool)
    for draw in np.ndindex(phi.shape[:2]):
        factors = (np.ascontiguousarray(x, np.float32) for x in (theta[draw], phi[draw].T))
        occupied[draw][draw_topics(rng, tokens, *factors)] = True
    return occupied


def _pool_unoccupied(values: dict[str, Array], occupied: Array) -> dict[str, Array]:
    """Put the sticks that hold no token together, in a new first slot."""

    def pooled(shares: Array, kept: Array) -> Array:
        return np.concatenate([(shares * ~kept).sum(axis=-1, keepdims=True), shares * kept], -1)

    phi = values["phi"] * occupied[..., None]
    uniform = np.full_like(phi[:, :, :1], 1 / phi.shape[-1])
    return {
        "theta": pooled(values["theta"], occupied[:, :, None]),
        "phi": np.concatenate([uniform, phi], axis=2),
        "weights": pooled(values["weights"], occupied),
    }


def _arrange(model: Any, corpus: Corpus, settings: Settings, draws: Draws) -> Draws:
    """Add the traces and means, and thin the large arrays to the memory budget."""
    values = dict(draws.values)
    traces = {name: values.pop(name) for name in _learned(model)}
    theta, phi, shape = values["theta"], values["phi"], values["phi"].shape[:2]
    fits = [word_log_likelihood(corpus.matrix, theta[i], phi[i]).sum() for i in np.ndindex(shape)]
    traces["log_likelihood"] = np.reshape(fits, shape)
    alpha, presence = np.asarray(traces.get("alpha", model.alpha)), np.ones(phi.shape[:3])
    if isinstance(model, HDP):
        occupied = _occupied(corpus, theta, phi, settings.rng("topics"))
        values, traces["n_topics"] = _pool_unoccupied(values, occupied), occupied.sum(axis=2)
        theta, phi, presence = values["theta"], values["phi"], values["weights"]
        alpha = alpha[..., None] * presence
    weights = presence / np.maximum(presence.sum(axis=1, keepdims=True), 1e-300)
    theta_mean = theta.mean(axis=1)
    extras = draws.extras | {
        "theta_mean": theta_mean.astype(np.float32),
        "phi_mean": np.einsum("cdk,cdkw->ckw", weights, phi).astype(np.float32),
        "alpha_mean": np.broadcast_to(alpha, presence.shape).mean(axis=1),
        "topic_tokens": corpus.lengths @ theta_mean,
    }
    stride = budget_stride(shape[0], shape[1], 4.0 * (theta[0, 0].size + phi[0, 0].size))
    kept = {name: x[:, ::stride] for name, x in (values | traces).items()}
    kept |= {name: kept[name].astype(np.float32) for name in ("theta", "phi")}
    return replace(draws, values=kept, traces=traces, stride=stride, extras=extras)


def run_nuts(model: Any, corpus: Corpus, settings: Settings) -> Draws:
    """Run NUTS with each token's topic summed out."""
    draws = sample_nuts(model.to_pymc(corpus), settings, _names(model))
    return _arrange(model, corpus, settings, draws)


def nuts_defaults(model: Any, corpus: Corpus) -> dict[str, Any]:
    """Return 1,000 draws a chain, or 250 where θ and φ have more than 10,000 entries."""
    n_topics = model.n_sticks if isinstance(model, HDP) else model.n_topics
    draws = 1000 if n_topics * (len(corpus) + len(corpus.vocabulary)) <= 10_000 else 250
    nuts = {"target_accept": 0.97 if isinstance(model, HDP) else 0.9}
    return {"draws": draws, "tune": 500, "thin": 1, "chains": 4, "nuts": nuts}


def run_advi(model: Any, corpus: Corpus, settings: Settings) -> Draws:
    """Run mean-field ADVI with each token's topic summed out."""
    draws = fit_advi(model.to_pymc(corpus), settings, _names(model))
    return _arrange(model, corpus, settings, draws)


def advi_defaults(model: Any, corpus: Corpus) -> dict[str, Any]:
    """Return 4,000 steps and 200 draws."""
    return {"draws": 200, "tune": 4000}
