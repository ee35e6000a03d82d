"""What every model declaration offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from stickbreak.errors import InputError

if TYPE_CHECKING:
    import pymc as pm

type RandomSeed = int | np.random.Generator | None


class Simulation(NamedTuple):
    """Data drawn from a model's prior, in a form that ``sb.fit`` accepts, and what produced it.

    ``truth`` holds the parameters under their names in ``fit.idata.posterior``.
    """

    data: Any
    truth: dict[str, Any]


@dataclass(frozen=True)
class Model(ABC):
    """A frozen declaration of priors. It builds its PyMC model and simulates; ``sb.fit`` fits."""

    #: The module of ``stickbreak.workflow`` that holds this model's runners.
    family: ClassVar[str]

    def prepare(self, data: Any, covariates: Any = None) -> Any:
        """Return ``data`` validated and labelled. Preparing the result again changes nothing."""
        if covariates is not None:
            raise InputError(
                f"covariates do not apply to {type(self).__name__}. "
                "HierarchicalDirichletMultinomial(formula=...) takes them."
            )
        return self._validate(data)

    @abstractmethod
    def _validate(self, data: Any) -> Any:
        """Return the container of this model's kind of data."""

    @abstractmethod
    def resolve(self, data: Any) -> Self:
        """Return this model with the priors that adapt to ``data`` made explicit."""

    @abstractmethod
    def to_pymc(self, data: Any) -> pm.Model:
        """Return the PyMC model of ``data``."""

    @abstractmethod
    def simulate(self, size: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw parameters from the prior, and data from them."""
