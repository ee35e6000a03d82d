"""Dirichlet draws that move smoothly with a slider."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, softmax

from stickbreak.processes.arguments import Floats


class Luck:
    """Fixed random numbers, which give exact Dirichlet draws for any alpha.

    A rejection sampler's draws jump about as alpha changes, even from one seed. Here each Gamma
    variate is a smooth function of its shape a: the Gamma(a + 1) quantile of one uniform, times
    another to the power 1 / a. So a dragged slider shows what alpha does, and not fresh noise.
    """

    def __init__(self, rng: np.random.Generator, *shape: int) -> None:
        self._levels = rng.random(shape)
        self._exponentials = rng.standard_exponential(shape)

    def dirichlet(self, alpha: ArrayLike) -> Floats:
        """Return draws from Dir(alpha), with the categories on the last axis."""
        shapes = np.asarray(alpha, float)
        log_gammas = np.log(gammaincinv(shapes + 1, self._levels)) - self._exponentials / shapes
        return softmax(log_gammas, axis=-1)
