"""What a runner takes and what it returns."""

import math
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stickbreak.limits import UNSAVED
from stickbreak.processes.compiled import Array

#: Methods whose draws approximate the posterior, however long they run.
APPROXIMATE = ("advi", "vi", "map")


@dataclass(frozen=True)
class Chain:
    """Where one Gibbs chain stands: all that its next sweep depends on, meetings aside."""

    state: Any
    rng: np.random.Generator
    sweeps: int = 0


@dataclass(frozen=True, eq=False)
class Draws:
    """A runner's output, as plain arrays.

    Attributes
    ----------
    values
        Arrays of shape (chain, kept draw, ...), holding every ``stride``-th draw from the first.
    traces
        Small quantities of shape (chain, draw, ...), at every draw.
    stats
        Sampler statistics of shape (chain, draw), such as ``diverging``.
    chains
        Where each Gibbs chain stopped, so that it can be continued.
    complete
        False if the run was interrupted.
    converged
        False if an optimiser ran out of steps.
    extras
        Anything else that the family's fit needs, such as running means or a bound's trace.
    """

    values: dict[str, Array]
    traces: dict[str, Array] = field(default_factory=dict)
    stats: dict[str, Array] = field(default_factory=dict)
    stride: int = 1
    chains: tuple[Chain, ...] = ()
    complete: bool = True
    converged: bool = True
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    """How a model is run. For an optimiser, ``tune`` is the most steps that it may take.

    The unsaved fields say where and when the work is done, and never change a draw.
    """

    method: str
    seed: int
    draws: int = 1
    tune: int = 0
    thin: int = 1
    chains: int = 1
    nuts: Mapping[str, Any] = field(default_factory=dict)
    cores: int = field(default=1, metadata=UNSAVED)
    progressbar: bool = field(default=False, metadata=UNSAVED)
    executor: Executor | None = field(default=None, metadata=UNSAVED)
    #: Gibbs draws to continue from.
    earlier: Draws | None = field(default=None, repr=False, metadata=UNSAVED)
    #: Called now and then with a Gibbs run's draws so far.
    checkpoint: Callable[[Draws], None] | None = field(default=None, repr=False, metadata=UNSAVED)
    #: The ``time.monotonic()`` at which a Gibbs run stops with the draws that it has.
    deadline: float = field(default=math.inf, repr=False, metadata=UNSAVED)

    @property
    def sweeps(self) -> int:
        """The sweeps that each chain of a Gibbs run makes in all."""
        return self.tune + self.draws * self.thin

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """Return the generator that the seed fixes for one purpose, independent of all others."""
        key = (zlib.crc32(purpose.encode()), index)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))


class Longer(NamedTuple):
    """The options that lengthen a Gibbs run, and the worst R-hat at which they are worth trying."""

    options: Mapping[str, Any]
    most_r_hat: float = math.inf
    #: The most sweeps × occupied clusters that the longer run may come to.
    most_effort: float = math.inf


class Runner(NamedTuple):
    """One method of one model.

    ``run(model, data, settings)`` takes the resolved model and its prepared data.
    ``defaults(model, data)`` gives a value for each option that applies, out of ``draws``,
    ``tune``, ``thin``, ``chains`` and ``nuts``; passing any other is an error.
    ``longer(model, data)`` lists the ways to lengthen a default Gibbs run whose check asks for
    more. Each time, the first that applies is taken.
    """

    run: Callable[[Any, Any, Settings], Draws]
    defaults: Callable[[Any, Any], dict[str, Any]]
    longer: Callable[[Any, Any], list[Longer]] = lambda model, data: []


def doubled(draws: int, times: int, most_r_hat: float = math.inf) -> list[Longer]:
    """Return longer runs that each have twice the draws of the last."""
    return [Longer({"draws": draws * 2**time}, most_r_hat) for time in range(1, times + 1)]
