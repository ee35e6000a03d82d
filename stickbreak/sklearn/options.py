"""scikit-learn's usual arguments and attributes, in terms of ``sb.fit`` and its result."""

from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state

from stickbreak.errors import InputError
from stickbreak.results.base import Fit


def fit_options(estimator: Any) -> dict[str, Any]:
    """Return the options of ``sb.fit`` that an estimator's arguments ask for."""
    if estimator.max_iter is not None and estimator.method not in ("vi", "advi"):
        raise InputError(
            f"max_iter limits an optimiser, and does not apply to method={estimator.method!r}."
        )
    seed = estimator.random_state
    if seed is None or isinstance(seed, np.random.RandomState):
        seed = int(check_random_state(seed).randint(2**31 - 1))
    return {
        "method": estimator.method,
        "tune": estimator.max_iter,
        "chains": estimator.n_init,
        "cores": None if estimator.n_jobs is None else effective_n_jobs(estimator.n_jobs),
        "random_seed": seed,
        "progressbar": bool(estimator.verbose),
    }


def iterations(result: Fit) -> int:
    """Return the most passes that a variational fit made, or else the steps of each chain."""
    extras, settings = result.draws.extras, result.settings
    if result.method == "vi":
        return int(np.max(extras["passes"])) if "passes" in extras else len(extras["bound"])
    return settings.tune + (0 if result.approximate else settings.draws * settings.thin)
