"""scikit-learn's usual arguments, as those of ``sb.fit``."""

from typing import Any

import numpy as np
from joblib import effective_n_jobs

from stickbreak.errors import InputError


def fit_options(estimator: Any) -> dict[str, Any]:
    """Return the options of ``sb.fit`` that an estimator's arguments ask for."""
    if estimator.max_iter is not None and estimator.method not in ("vi", "advi"):
        raise InputError(
            f"max_iter limits an optimiser, and does not apply to method={estimator.method!r}."
        )
    seed = estimator.random_state
    if isinstance(seed, np.random.RandomState):
        seed = int(seed.randint(2**31))
    return {
        "method": estimator.method,
        "tune": estimator.max_iter,
        "chains": estimator.n_init,
        "cores": None if estimator.n_jobs is None else effective_n_jobs(estimator.n_jobs),
        "random_seed": seed,
        "progressbar": bool(estimator.verbose),
    }
