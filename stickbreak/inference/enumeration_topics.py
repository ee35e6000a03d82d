"""The exact posterior of LDA on a few tokens, by listing every assignment of them to topics.

Given an assignment, θ and φ have Dirichlet conditionals.
"""

from functools import partial
from typing import Any

import numpy as np

from stickbreak.data.corpus import Corpus
from stickbreak.errors import InputError
from stickbreak.inference.enumeration import (
    Enumeration,
    ExactSampler,
    draw_chains,
    exact_defaults,
)
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.models.lda import LDA
from stickbreak.models.topic import require_in_memory
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Gamma

#: The most assignments: 22 tokens under two topics, 13 under three, 11 under four.
MOST_STATES = 2**22


def why_not_exact(model: Any, corpus: Any) -> str | None:
    """Say why a resolved topic model's posterior cannot be enumerated, or return None if it can."""
    if not isinstance(model, LDA):
        return f"{type(model).__name__} has no limit on its topics, so they cannot be enumerated"
    most, tokens = int(np.log2(MOST_STATES) / np.log2(max(model.n_topics, 2))), corpus.lengths.sum()
    if tokens > most:
        return (
            f"with {model.n_topics} topics, enumeration takes at most {most} tokens, "
            f"and the corpus has {tokens:,}"
        )
    if isinstance(model.alpha, Gamma) or isinstance(model.eta, Gamma):
        example = f"LDA({model.n_topics}, alpha=1.0, eta=1.0)"
        return f"enumeration needs alpha and eta fixed, as in {example}"
    return None


def tokens_of(corpus: Corpus) -> tuple[Array, Array]:
    """Return each token's document and word, by document and then in the vocabulary's order."""
    require_in_memory(corpus)
    documents = np.repeat(np.arange(len(corpus)), corpus.lengths)
    return documents, np.repeat(corpus.matrix.indices, corpus.matrix.data)


def _priors(model: Any, corpus: Corpus) -> tuple[Array, Array]:
    """Return α as (topic,) and η as (topic, word), with the pseudo-counts of seed words."""
    alpha = np.broadcast_to(model.alpha, model.n_topics)
    seeds = model.word_prior(corpus.vocabulary)
    seeds.resize(model.n_topics, len(corpus.vocabulary))
    return alpha, model.eta + seeds.toarray()


def enumerate_topics(model: LDA, data: Any) -> Enumeration:
    """Return every assignment of the tokens, ordered as in `tokens_of`, with its probability.

    The tokens join one by one. With counts n of the earlier ones, each brings the factor

        (n_dk + α_k) / (n_d + Σα) × (n_kw + η_kw) / (n_k + Σ_w η_kw).
    """
    corpus = model.prepare(data)
    model = model.resolve(corpus)
    if reason := why_not_exact(model, corpus):
        raise InputError(f"method='exact' does not apply: {reason}. method='gibbs' does.")
    documents, words = tokens_of(corpus)
    alpha, eta = _priors(model, corpus)
    topics = np.arange(model.n_topics, dtype=np.min_scalar_type(model.n_topics))
    states, log_joint = np.zeros((1, 0), topics.dtype), np.zeros(1)
    for i, (document, word) in enumerate(zip(documents, words, strict=True)):
        earlier = states.T[:, :, None] == topics
        here, alike = documents[:i] == document, words[:i] == word
        factor = (earlier[here].sum(axis=0) + alpha) / (here.sum() + alpha.sum())
        factor *= (earlier[alike].sum(axis=0) + eta[:, word]) / (earlier.sum(0) + eta.sum(axis=1))
        log_joint = (log_joint[:, None] + np.log(factor)).ravel()
        states = np.column_stack([states.repeat(len(topics), axis=0), np.tile(topics, len(states))])
    return Enumeration.of(states, log_joint)


def _draw(
    model: LDA, corpus: Corpus, assignments: Enumeration, rng: np.random.Generator, count: int
) -> dict[str, Array]:
    alpha, eta = _priors(model, corpus)
    documents, words = tokens_of(corpus)
    topics, draw = assignments.draw(rng, count), np.arange(count)[:, None]
    theta_shapes, phi_shapes = np.tile(alpha, (count, len(corpus), 1)), np.tile(eta, (count, 1, 1))
    np.add.at(theta_shapes, (draw, documents, topics), 1)
    np.add.at(phi_shapes, (draw, topics, words), 1)
    theta, phi = (draw_dirichlet(shapes, random_seed=rng) for shapes in (theta_shapes, phi_shapes))
    chances = np.einsum("sik,ski->si", theta[:, documents], phi[:, :, words])
    return {
        "assignments": topics,
        "theta": theta.astype(np.float32),
        "phi": phi.astype(np.float32),
        "log_likelihood": np.log(chances).sum(axis=1),
    }


def exact_sampler(model: LDA, corpus: Corpus) -> ExactSampler:
    """Return a source of independent posterior draws, for a resolved model and prepared data."""
    return partial(_draw, model, corpus, enumerate_topics(model, corpus))


def _run(model: LDA, corpus: Corpus, settings: Settings) -> Draws:
    assignments = enumerate_topics(model, corpus)
    values = draw_chains(partial(_draw, model, corpus, assignments), settings)
    tokens = [np.bincount(z.ravel(), minlength=model.n_topics) for z in values.pop("assignments")]
    extras = {
        "theta_mean": values["theta"].mean(axis=1, dtype=float).astype(np.float32),
        "phi_mean": values["phi"].mean(axis=1, dtype=float).astype(np.float32),
        "alpha_mean": np.tile(_priors(model, corpus)[0], (settings.chains, 1)),
        "topic_tokens": np.array(tokens) / settings.draws,
        "log_marginal_likelihood": assignments.log_marginal_likelihood,
    }
    return Draws(values, {"log_likelihood": values["log_likelihood"]}, extras=extras)


EXACT = Runner(_run, exact_defaults)
