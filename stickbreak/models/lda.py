"""Latent Dirichlet allocation."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data.cells import show, show_all
from stickbreak.errors import InputError
from stickbreak.limits import positive_number, require_memory
from stickbreak.models import topic
from stickbreak.models.base import RandomSeed, Simulation
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Concentration, Gamma

if TYPE_CHECKING:
    import pymc as pm

#: The default prior of each α_k.
ALPHA_PRIOR = Gamma(2, 4)


@dataclass(frozen=True)
class LDA(topic.TopicModel):
    """Latent Dirichlet allocation: documents that mix a fixed number of topics.

    ::

        φ_k ~ Dirichlet(η, …, η)        each topic's words
        θ_d ~ Dirichlet(α_1, …, α_K)    each document's topics
        z ~ Categorical(θ_d),  word ~ Categorical(φ_z)    each token

    Parameters
    ----------
    n_topics
        The number of topics, K.
    alpha
        Each topic's pseudo-count in a document, not their total. A number or one number for each
        topic fixes it. With ``sb.Gamma(shape, rate)`` each α_k is learned under that prior, and
        by default under Gamma(2, 4) with ``pooling``.
    eta
        Each word's pseudo-count in a topic: a number, or learned, by default under Gamma(2, 10).
    seed_words
        A mapping from a topic's name to words that it should favour. Seeded topics come first,
        in this order.
    seed_weight
        The pseudo-count that a seed word adds to η in its topic. The default is a 500th of the
        tokens in an average topic, and at least 5.
    pooling
        How firmly learned α_k are drawn together, as a pseudo-count added to each topic's share
        of their total: α / Σα ~ Dirichlet(shape + pooling). Left free, one topic takes in the
        everyday words of all documents and is the largest in too many. The default is
        4 × documents / K, about as much weight as the data have, or 0 if ``alpha`` is given.

    References
    ----------
    Blei, Ng & Jordan (2003), "Latent Dirichlet allocation", JMLR 3.

    Examples
    --------
    >>> model = LDA(3, alpha=0.2, eta=0.05)
    >>> model.simulate((50, 40, 30), random_seed=1).truth["phi"].shape
    (3, 40)
    """

    n_topics: int
    alpha: Concentration | Sequence[float] = None
    eta: Concentration = None
    seed_words: Mapping[str, Sequence[Hashable]] | None = None
    seed_weight: float | None = None
    pooling: float | None = None

    def __post_init__(self) -> None:
        n_topics = topic.topic_count("n_topics", self.n_topics)
        vars(self).update(
            n_topics=n_topics,
            alpha=_as_alpha(self.alpha, n_topics),
            eta=topic.bounded_concentration("eta", self.eta),
            seed_words=_as_seed_words(self.seed_words, n_topics),
        )
        if self.seed_weight is not None:
            if not self.seed_words:
                raise InputError("seed_weight applies only with seed_words.")
            weight = positive_number("seed_weight", self.seed_weight)
            vars(self).update(seed_weight=topic.bounded_concentration("seed_weight", weight))
        if self.pooling is not None:
            if not isinstance(self.alpha, Gamma | None):
                raise InputError("pooling applies only when alpha is learned.")
            vars(self).update(
                pooling=0.0 if self.pooling == 0 else positive_number("pooling", self.pooling)
            )

    @property
    def alpha_prior(self) -> tuple[Gamma, float]:
        """For a resolved, learned α: the prior of Σα, and each pseudo-count in that of α / Σα."""
        each: Any = self.alpha
        return Gamma(self.n_topics * each.shape, each.rate), each.shape + (self.pooling or 0)

    def resolve(self, data: Any) -> Self:
        """Return this model with its default priors, pooling and seed weight made explicit."""
        corpus, pooled = self.prepare(data), self.alpha is None and self.pooling is None
        weight = max(5.0, corpus.lengths.sum() / self.n_topics / 500) if self.seed_words else None
        model = replace(
            self,
            alpha=self.alpha or ALPHA_PRIOR,
            eta=self.eta or topic.ETA_PRIOR,
            seed_weight=self.seed_weight or weight,
            pooling=4 * len(corpus) / self.n_topics if pooled else self.pooling,
        )
        model.word_prior(corpus.vocabulary)
        return model

    def word_prior(self, vocabulary: pd.Index) -> sp.csr_array:
        """Return the pseudo-counts that seed words add to η, as (seeded topic, word)."""
        seeds = sp.lil_array((len(self.seed_words or ()), len(vocabulary)))
        if self.seed_words and self.seed_weight is None:
            raise InputError("The seed weight depends on the data, so call resolve(data) first.")
        for k, (name, words) in enumerate((self.seed_words or {}).items()):
            columns = vocabulary.get_indexer(pd.Index(words))
            if (columns < 0).any():
                missing = show_all(pd.Index(words)[columns < 0])
                raise InputError(
                    f"The seed words of {show(name)} include {missing}, which the corpus lacks. "
                    "Raw text is put in lower case and loses its stop words and its rarest and "
                    "commonest words; sb.Corpus(...).vocabulary shows what stays."
                )
            seeds[k, columns] = self.seed_weight
        return seeds.tocsr()

    def to_pymc(self, data: Any) -> pm.Model:
        """Return the PyMC model, with each token's topic summed out."""
        import pymc as pm

        from stickbreak.processes.dirichlet_block import log_dirichlet

        corpus = self.prepare(data)
        model, n_topics = self.resolve(corpus), self.n_topics
        with pm.Model(coords=topic.pymc_coords(corpus, n_topics)) as graph:
            if isinstance(model.alpha, Gamma):
                prior, evenness = model.alpha_prior
                total = topic.add_concentration("alpha_total", prior)
                log_shares = log_dirichlet(
                    "log_alpha_shares", np.full(n_topics, evenness), dims="topic"
                )
                alpha = pm.Deterministic("alpha", total * pm.math.exp(log_shares), dims="topic")
            else:
                alpha = pm.Data("alpha", np.full(n_topics, model.alpha), dims="topic")
            even = np.outer(corpus.lengths, np.full(n_topics, 1 / n_topics))
            log_theta = log_dirichlet("log_theta", alpha, even, dims=("document", "topic"))
            model._add_words(corpus, log_theta, n_topics)
        return graph

    def simulate_like(self, data: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw ``alpha``, ``eta``, ``theta`` and ``phi``, and a corpus shaped like ``data``."""
        like, rng = self.prepare(data), np.random.default_rng(random_seed)
        model, (n_documents, n_words) = self.resolve(like), like.matrix.shape
        require_memory(32.0 * self.n_topics * (n_documents + n_words), "Simulating", "Lower size.")
        seeds = model.word_prior(like.vocabulary)
        seeds.resize(self.n_topics, n_words)
        if isinstance(model.alpha, Gamma):
            prior, evenness = model.alpha_prior
            shares = draw_dirichlet(np.full(self.n_topics, evenness), random_seed=rng)
            alpha = np.maximum(topic.draw_concentration(prior, rng) * shares, 1e-300)
        else:
            alpha = np.full(self.n_topics, model.alpha)
        eta = topic.draw_concentration(model.eta, rng)
        theta = draw_dirichlet(alpha, n_documents, random_seed=rng)
        phi = draw_dirichlet(eta + seeds.toarray(), random_seed=rng)
        corpus = topic.write_documents(rng.multinomial(like.lengths, theta), phi, like, rng)
        return Simulation(corpus, {"theta": theta, "phi": phi, "alpha": alpha, "eta": eta})


def _as_alpha(alpha: Any, n_topics: int) -> Concentration | tuple[float, ...]:
    if np.ndim(alpha) == 0:
        return topic.bounded_concentration("alpha", alpha)
    values = tuple(positive_number(f"alpha[{k}]", value) for k, value in enumerate(alpha))
    if len(values) != n_topics:
        raise InputError(f"alpha has {len(values)} values, but there are {n_topics} topics.")
    for k, value in enumerate(values):
        topic.bounded_concentration(f"alpha[{k}]", value)
    return values


def _as_seed_words(seed_words: Any, n_topics: int) -> dict[str, tuple[Hashable, ...]] | None:
    if seed_words is None:
        return None
    if not isinstance(seed_words, Mapping):
        raise InputError(
            "seed_words must map each topic's name to its words, such as "
            f"{{'space': ['orbit', 'moon']}}, not {seed_words!r:.60}."
        )
    if len(seed_words) > n_topics:
        raise InputError(f"seed_words names {len(seed_words)} topics, but n_topics is {n_topics}.")
    seeds = {}
    for name, given in seed_words.items():
        if not isinstance(name, str):
            raise InputError(f"A seeded topic's name must be text, not {name!r}.")
        words = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
        if not words or not all(isinstance(word, str | int | np.integer) for word in words):
            raise InputError(f"seed_words[{name!r}] must be a list of words, not {given!r:.60}.")
        seeds[name] = tuple(
            sorted(words, key=str) if isinstance(given, set) else dict.fromkeys(words)
        )
    return seeds or None
