"""Gaussian mixtures, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from stickbreak.components.gaussian import Gaussian
from stickbreak.errors import InputError
from stickbreak.limits import positive_number, whole_number
from stickbreak.models.mixture import DPMixture, FiniteMixture, Mixture
from stickbreak.processes.compiled import Array
from stickbreak.sklearn.options import fit_options, iterations
from stickbreak.workflow.fitting import fit


class BayesianGaussianMixture(DensityMixin, BaseEstimator):
    """A Gaussian mixture that finds its own number of clusters. NaN marks a gap.

    Priors left as None are learned or adapt to the data, as in `stickbreak.Gaussian`.

    Parameters
    ----------
    n_components
        The most clusters, or None for as many as the data supports.
    covariance_type
        ``"full"`` or ``"diag"``.
    weight_concentration_prior_type
        ``"dirichlet_process"``, or ``"dirichlet_distribution"`` for a finite mixture.
    weight_concentration_prior
        The process's total concentration, or the finite mixture's for each component.
    mean_precision_prior, mean_prior, degrees_of_freedom_prior, covariance_prior
        The ``mean_precision``, ``mean``, ``dof`` and ``scale`` of `stickbreak.Gaussian`.
    method, max_iter, n_init, n_jobs, random_state, verbose
        The ``method``, ``tune``, ``chains``, ``cores``, ``random_seed`` and ``progressbar`` of
        ``sb.fit``. The default, ``"vi"``, is approximate, and ``"gibbs"`` is exact.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_
        Posterior means by cluster, the largest first, and the inverses of ``covariances_``.
        Components that the data does not need come last, and share the remaining weight.
    converged_
        False if the fit's check failed.
    n_iter_
        The passes of the variational fit, or the sweeps of each chain.
    fit_
        The whole fit, with its draws, check and plots.

    Examples
    --------
    >>> import stickbreak as sb
    >>> from stickbreak.sklearn import BayesianGaussianMixture
    >>> labels = BayesianGaussianMixture(random_state=1).fit_predict(sb.datasets.faithful())
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        covariance_type: str = "full",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        method: str = "vi",
        max_iter: int | None = None,
        n_init: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.method = method
        self.max_iter = max_iter
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _model(self) -> Mixture:
        component = Gaussian(
            self.covariance_type,
            self.mean_prior,
            self.mean_precision_prior,
            self.degrees_of_freedom_prior,
            self.covariance_prior,
        )
        most, alpha = self.n_components, self.weight_concentration_prior
        if alpha is not None:
            alpha = positive_number("weight_concentration_prior", alpha)
        kind = self.weight_concentration_prior_type
        if kind == "dirichlet_distribution":
            count = whole_number("n_components", most)
            return FiniteMixture(count, component, alpha and alpha * count)
        if kind != "dirichlet_process":
            raise InputError(
                "weight_concentration_prior_type must be 'dirichlet_process' or "
                f"'dirichlet_distribution', not {kind!r}."
            )
        if most is not None and self.method in ("gibbs", "auto"):
            raise InputError(
                "Gibbs sampling puts no limit on a Dirichlet process. Pass n_components=None, or "
                "weight_concentration_prior_type='dirichlet_distribution'."
            )
        truncation = None if most is None else whole_number("n_components", most)
        return DPMixture(component, alpha, truncation=truncation)

    def _table(self, X: Any, reset: bool = False) -> pd.DataFrame:
        if not reset:
            check_is_fitted(self)
        values = validate_data(
            self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset
        )
        return pd.DataFrame(values, columns=getattr(self, "feature_names_in_", None), copy=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to the rows of ``X``."""
        self.fit_ = fit(self._model(), self._table(X, reset=True), **fit_options(self))
        posterior = self.fit_.idata["posterior"]
        is_full = self.covariance_type == "full"
        weights, means, spreads = (
            posterior[name].to_numpy().mean(axis=(0, 1), dtype=float)
            for name in ("weights", "mean", "covariance" if is_full else "variance")
        )
        found = self.fit_.partition.n_clusters
        source = np.minimum(np.arange(max(found, self.n_components or 0)), found)
        self.weights_ = self._by_component(weights[None], len(source))[0]
        self.means_, self.covariances_ = means[source], spreads[source]
        self.precisions_ = np.linalg.inv(self.covariances_) if is_full else 1 / self.covariances_
        self.converged_ = self.fit_.verdict.status != "failed"
        self.n_iter_ = iterations(self.fit_)
        return self

    def _by_component(self, shares: Array, count: int) -> Array:
        """Spread the last column, ``other``, over the unused components, or else over the used."""
        found = self.fit_.partition.n_clusters
        if count > found:
            return np.hstack(
                [shares[:, :found], *[shares[:, found:] / (count - found)] * (count - found)]
            )
        used = np.maximum(shares[:, :found], np.finfo(float).tiny)
        return used / used.sum(axis=1, keepdims=True)

    def predict_proba(self, X: Any) -> Array:
        """Return the probability that each row belongs to each component."""
        table = self._table(X)
        return self._by_component(self.fit_.predict(table).to_numpy(), len(self.weights_))

    def predict(self, X: Any) -> Array:
        """Return each row's most probable component."""
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit the mixture, and return each row's most probable component."""
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> Array:
        """Return the log posterior predictive density of each row."""
        table = self._table(X)
        return self.fit_.score(table).to_numpy(copy=True)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log posterior predictive density of the rows."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows, and their components, from ``weights_``, ``means_`` and ``covariances_``."""
        check_is_fitted(self)
        rng = np.random.default_rng(fit_options(self)["random_seed"])
        labels = rng.choice(
            len(self.weights_), whole_number("n_samples", n_samples), p=self.weights_
        )
        component = self.fit_.model.component
        parameters = dict(zip(component.dims, (self.means_, self.covariances_), strict=True))
        like = self.fit_.data.take(np.zeros(n_samples, int))
        return component.draw_rows(rng, parameters, labels, like), labels
