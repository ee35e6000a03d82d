"""The hierarchical Dirichlet process topic model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stickbreak.limits import require_memory
from stickbreak.models import topic
from stickbreak.models.base import RandomSeed, Simulation
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Concentration, Gamma
from stickbreak.processes.sticks import draw_sticks

if TYPE_CHECKING:
    import pymc as pm

#: The default prior of α and of γ.
CONCENTRATION_PRIOR = Gamma(2, 1)


def _sticks_within(leftover: float, gamma: float) -> int:
    """Return how many sticks leave the last an expected weight below ``leftover``."""
    return 1 + math.ceil(-math.log(leftover) / math.log1p(1 / gamma))


@dataclass(frozen=True)
class HDP(topic.TopicModel):
    """The hierarchical Dirichlet process: LDA with as many topics as the documents need.

    ::

        weights ~ StickBreaking(γ)         the corpus's topics, infinitely many
        φ_k ~ Dirichlet(η, …, η)           each topic's words
        θ_d ~ DirichletProcess(α, weights) each document's topics
        z ~ Categorical(θ_d),  word ~ Categorical(φ_z)    each token

    Parameters
    ----------
    alpha
        How closely documents follow the corpus's weights. It is a total over all topics: a
        number, or learned under ``sb.Gamma(shape, rate)``, by default Gamma(2, 1).
    gamma
        How evenly the weights are spread, so how many topics are used. Likewise a number or
        learned, by default under Gamma(2, 1).
    eta
        Each word's pseudo-count in a topic: a number, or learned, by default under Gamma(2, 10).
    truncation
        The number of topics in the PyMC form, of which the last takes all the weight that is
        left. By default that is expected to be below 0.001 at γ's prior mean. Gibbs needs none.

    References
    ----------
    Teh, Jordan, Beal & Blei (2006), "Hierarchical Dirichlet processes", JASA 101.
    """

    alpha: Concentration = None
    gamma: Concentration = None
    eta: Concentration = None
    truncation: int | None = None

    def __post_init__(self) -> None:
        for name in ("alpha", "gamma", "eta"):
            vars(self)[name] = topic.bounded_concentration(name, getattr(self, name))
        if self.truncation is not None:
            vars(self)["truncation"] = topic.topic_count("truncation", self.truncation, 2)

    def resolve(self, data: Any = None) -> Self:
        """Return this model with its default priors made explicit."""
        return replace(
            self,
            alpha=self.alpha or CONCENTRATION_PRIOR,
            gamma=self.gamma or CONCENTRATION_PRIOR,
            eta=self.eta or topic.ETA_PRIOR,
        )

    @property
    def n_sticks(self) -> int:
        """The truncation of the PyMC form, as given or by default."""
        return self.truncation or _sticks_within(1e-3, topic.typical(self.resolve().gamma))

    def to_pymc(self, data: Any) -> pm.Model:
        """Return the truncated PyMC model, with each token's topic summed out."""
        import pymc as pm

        from stickbreak.models.stick_block import log_stick_breaking
        from stickbreak.processes.dirichlet_block import log_dirichlet

        corpus, model, n_topics = self.prepare(data), self.resolve(), self.n_sticks
        with pm.Model(coords=topic.pymc_coords(corpus, n_topics)) as graph:
            alpha = topic.add_concentration("alpha", model.alpha)
            gamma = topic.add_concentration("gamma", model.gamma)
            log_weights = log_stick_breaking("log_weights", gamma, dims="topic")
            weights = pm.Deterministic("weights", pm.math.exp(log_weights), dims="topic")
            # The floor keeps the gradient finite where a late stick's weight underflows.
            prior = alpha * weights + 1e-30
            log_theta = log_dirichlet("log_theta", prior, dims=("document", "topic"))
            model._add_words(corpus, log_theta, n_topics)
        return graph

    def simulate_like(self, data: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw the parameters, and a corpus shaped like ``data`` that uses ``n_topics`` topics.

        ``theta``, ``phi`` and ``weights`` hold those topics, largest first, then all others as one.
        """
        like, rng = self.prepare(data), np.random.default_rng(random_seed)
        model, (n_documents, n_words) = self.resolve(), like.matrix.shape
        truth: dict[str, Any] = {
            name: topic.draw_concentration(getattr(model, name), rng)
            for name in ("alpha", "gamma", "eta")
        }
        n_sticks = self.truncation or _sticks_within(1e-15, truth["gamma"])
        require_memory(
            32.0 * n_sticks * (n_documents + n_words), "Simulating", "Lower gamma or size."
        )
        weights = draw_sticks(n_sticks - 1, truth["gamma"], random_seed=rng)
        prior = np.maximum(truth["alpha"] * weights, 1e-300)
        theta = draw_dirichlet(prior, n_documents, random_seed=rng)
        counts = rng.multinomial(like.lengths, theta)
        totals = counts.sum(axis=0)
        used = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        phi = draw_dirichlet(np.full(n_words, truth["eta"]), len(used), random_seed=rng)
        truth |= {
            "theta": np.column_stack([theta[:, used], theta[:, totals == 0].sum(axis=1)]),
            "phi": np.vstack([phi, np.full(n_words, 1 / n_words)]),
            "weights": np.append(weights[used], weights[totals == 0].sum()),
            "n_topics": len(used),
        }
        counts = np.pad(counts[:, used], ((0, 0), (0, 1)))
        return Simulation(topic.write_documents(counts, truth["phi"], like, rng), truth)
