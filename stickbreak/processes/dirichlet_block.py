"""A Dirichlet for PyMC models that stays in log space, and so is right at any alpha."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.basic import exponential, gamma
from pytensor.tensor.random.utils import normalize_size_param


def _normalised(log_weights: Any) -> Any:
    return pt.special.log_softmax(log_weights, axis=-1)


class _GammaCoordinates(Transform):
    """Coordinates z in which Dir(a), with a = alpha + guide, is close to independent unit normals.

    Write p = g / t, with a total t ~ Gamma(Σa) that is independent of p and that nothing else in
    the model sees. Under Dir(a) the g_k are then independent Gamma(a_k). The coordinate
    u = −log log(1 + 1/g) follows log g where g is large, and draws in the long left tail that
    log g has when a_k is small. Last, z = (u − log a) √(1 + a).
    """

    name = "gammas"
    ndim_supp = 1

    @staticmethod
    def _shapes(inputs: tuple[Any, ...]) -> Any:
        alpha, guide = inputs[-2:]
        return alpha + guide

    @staticmethod
    def _log_gammas(z: Any, a: Any) -> tuple[Any, Any]:
        """Return log g, and the log of its derivative by z."""
        u = pt.log(a) + z / pt.sqrt(1 + a)
        log_share = pt.log1mexp(-pt.exp(-u))
        return -pt.exp(-u) - log_share, -u - log_share - pt.log1p(a) / 2

    def forward(self, log_p: Any, *inputs: Any) -> Any:
        a = self._shapes(inputs)
        log_g = log_p + pt.log(a.sum(axis=-1, keepdims=True))
        return (-pt.log(pt.softplus(-log_g)) - pt.log(a)) * pt.sqrt(1 + a)

    def backward(self, z: Any, *inputs: Any) -> Any:
        return _normalised(self._log_gammas(z, self._shapes(inputs))[0])

    def log_jac_det(self, z: Any, *inputs: Any) -> Any:
        """Return the log Jacobian from z to (p, log t), plus the log density of log t."""
        a = self._shapes(inputs)
        log_g, log_slope = self._log_gammas(z, a)
        total_shape, log_t = a.sum(axis=-1), pt.logsumexp(log_g, axis=-1)
        log_total_density = total_shape * log_t - pt.exp(log_t) - pt.gammaln(total_shape)
        return (_normalised(log_g) + log_slope).sum(axis=-1) + log_total_density


class _LogDirichletRV(SymbolicRandomVariable):
    name = "LogDirichlet"
    extended_signature = "[rng],[size],(k),(k)->[rng],(k)"
    _print_name = ("LogDirichlet", "\\operatorname{LogDirichlet}")

    @classmethod
    def rv_op(cls, alpha: Any, guide: Any, *, size: Any = None, rng: Any = None) -> Any:
        """Draw log G = log Gamma(alpha + 1) − Exponential(1) / alpha, and normalise."""
        alpha, guide = pt.as_tensor(alpha), pt.as_tensor(guide)
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(alpha, guide, ndims_params=cls.ndims_params)
        shape = (*size, alpha.shape[-1])
        next_rng, gammas = gamma(alpha + 1, scale=1.0, size=shape, rng=rng, return_next_rng=True)
        next_rng, waits = exponential(1.0, size=shape, rng=next_rng, return_next_rng=True)
        log_p = _normalised(pt.log(gammas) - waits / alpha)
        inputs = [rng, size, alpha, guide]
        return cls(inputs=inputs, outputs=[next_rng, log_p])(*inputs)


class _LogDirichlet(Continuous):
    rv_type = _LogDirichletRV
    rv_op = _LogDirichletRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, guide: Any, **options: Any) -> Any:
        return super().dist([alpha, guide], **options)

    def support_point(rv: Any, size: Any, alpha: Any, guide: Any) -> Any:
        return pt.zeros_like(rv) + _normalised(pt.log(alpha + guide))

    def logp(log_p: Any, alpha: Any, guide: Any) -> Any:
        """Return the Dirichlet's log density at exp(log_p)."""
        terms = (alpha - 1) * log_p - pt.gammaln(alpha)
        density = terms.sum(axis=-1) + pt.gammaln(alpha.sum(axis=-1))
        return check_parameters(density, alpha > 0, guide >= 0, msg="alpha > 0, counts >= 0")


@_default_transform.register(_LogDirichlet)
def _gamma_coordinates(op: Any, rv: Any) -> Transform:
    return _GammaCoordinates()


def log_dirichlet(name: str, alpha: Any, counts: Any = None, **options: Any) -> Any:
    """Add log p, for p ~ Dir(alpha), to the current PyMC model.

    ``pm.Dirichlet`` works with p itself, which rounds to zero when alpha is small. NUTS then
    diverges and can return a wrong posterior.

    Parameters
    ----------
    name
        The variable's name.
    alpha
        Pseudo-counts, one per category on the last axis. They may be random variables.
    counts
        Roughly the counts that the likelihood will add to alpha. They only shape the
        sampler's coordinates, and never change the distribution.
    **options
        ``dims``, ``shape`` or ``initval``, as for any PyMC distribution.

    Examples
    --------
    >>> with pm.Model():
    ...     log_p = log_dirichlet("log_p", np.full(3, 0.001), counts=[10, 3, 0])
    ...     counts = log_multinomial("counts", 13, log_p, observed=[10, 3, 0])
    """
    alpha = pt.as_tensor(np.asarray(alpha) if isinstance(alpha, list | tuple) else alpha)
    alpha = alpha.astype("float64")
    guide = pt.zeros_like(alpha) if counts is None else pt.as_tensor(counts).astype("float64")
    return _LogDirichlet(name, alpha, guide, **options)


def _draw_multinomial(total: Any, log_p: Any, size: Any) -> Any:
    return pm.Multinomial.dist(total, pt.special.softmax(log_p, axis=-1), size=size)


def _multinomial_log_pmf(counts: Any, total: Any, log_p: Any) -> Any:
    terms = counts * pt.switch(counts > 0, log_p, 0) - pt.gammaln(counts + 1)
    return terms.sum(axis=-1) + pt.gammaln(total + 1)


def log_multinomial(name: str, total: Any, log_p: Any, **options: Any) -> Any:
    """Add a Multinomial(total, exp(log_p)) variable to the current PyMC model.

    A category with a count of 0 adds nothing to the density or its gradient, even at p = 0.
    ``options`` are ``observed`` and ``dims``, as for any PyMC distribution.
    """
    return pm.CustomDist(
        name,
        total,
        log_p,
        dist=_draw_multinomial,
        logp=_multinomial_log_pmf,
        signature="(),(k)->(k)",
        class_name="Multinomial",
        **options,
    )
