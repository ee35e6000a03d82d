"""What the exact runners of tiny mixtures and corpora share: a list of every discrete state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from stickbreak.inference.chains import chain_generators
from stickbreak.inference.runner import Settings
from stickbreak.inference.stacking import stack
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array


@dataclass(frozen=True, eq=False)
class Enumeration:
    """Every way to assign rows to clusters, or tokens to topics, with its exact probability.

    Attributes
    ----------
    states
        The label of each row or token, as (state, item).
    probabilities
        The posterior probability of each state.
    log_marginal_likelihood
        log p(data), with everything else summed or integrated out.
    """

    states: Array
    probabilities: Array
    log_marginal_likelihood: float

    @classmethod
    def of(cls, states: Array, log_joint: Array) -> Self:
        """Normalise log p(data, state)."""
        log_total = float(logsumexp(log_joint))
        return cls(states, np.exp(log_joint - log_total), log_total)

    def together(self, first: int, second: int) -> float:
        """Return the probability that two rows or tokens have the same label."""
        return float(self.probabilities[self.states[:, first] == self.states[:, second]].sum())

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return independent draws of the state, as (draw, item)."""
        return self.states[rng.choice(len(self.states), count, p=self.probabilities)].astype(int)


#: ``draw(rng, count)`` returns independent posterior draws by name, each of shape (count, ...).
type ExactSampler = Callable[[np.random.Generator, int], dict[str, Array]]


def bytes_per_draw(draw: ExactSampler) -> float:
    """Return the memory that a draw takes, from a small trial."""
    return sum(values.nbytes for values in draw(np.random.default_rng(0), 4).values()) / 4


def draw_chains(draw: ExactSampler, settings: Settings) -> dict[str, Array]:
    """Return independent draws laid out as (chain, draw, ...)."""
    require_memory(
        6 * settings.chains * settings.draws * bytes_per_draw(draw),
        f"Keeping {settings.chains} × {settings.draws:,} exact draws",
        "Ask for fewer draws.",
    )
    return stack([draw(rng, settings.draws) for rng in chain_generators(settings)])


def exact_defaults(model: Any, data: Any) -> dict[str, Any]:
    """Return the options of an exact runner, which needs no tuning or thinning."""
    return {"draws": 1000, "chains": 4}
