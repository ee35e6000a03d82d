"""How often ``sb.check`` and ``sb.calibrate`` fail a sampler that is right."""

from functools import partial

import numpy as np

import stickbreak as sb
from validation.calibration import DOCUMENTS, GAUSSIAN, ROWS
from validation.planted import DIRICHLET, dirichlet

#: The share of right runs that may fail.
LIMIT = 0.02


def _numpy_draws(model, counts, dtype, seed):
    p = np.random.default_rng(seed).dirichlet(model.posterior(counts), (4, 1000))
    return sb.check(p.astype(dtype), model, counts).ok


def _fitted(model, data, method, tune, seed):
    short = {"tune": tune, "draws": 500, "chains": 2, "cores": 1, "progressbar": False}
    return sb.check(sb.fit(model, data, method=method, random_seed=seed, **short), model, data).ok


def _calibrated(seed):
    sampler = partial(dirichlet, None, draws=50)
    return sb.calibrate(DIRICHLET, sampler, simulations=10, random_seed=seed, progressbar=False).ok


def _count_failures(name, runs, passes, *arguments):
    failed = sum(not passes(*arguments, seed) for seed in range(runs))
    return [(name, f"at most {LIMIT:.0%} fail", f"{failed} of {runs}", failed <= LIMIT * runs)]


def jobs():
    """Return functions that each give rows of (case, expected, found, passed)."""
    tiny, counts = sb.DirichletMultinomial(0.001), [12, 7, 1, 0, 0, 0]
    cases = [
        ("NumPy's Dir(103, 302, 202)", 200, _numpy_draws, DIRICHLET, [100, 300, 200], float),
        ("NumPy at α = 0.001, in float32 with zeros", 200, _numpy_draws, tiny, counts, np.float32),
        ("`nuts` on a Dirichlet-multinomial", 100, _fitted, DIRICHLET, [9, 3, 38], "nuts", 300),
        ("`gibbs` on a mixture of 6 rows", 50, _fitted, sb.DPMixture(GAUSSIAN), ROWS, "gibbs", 50),
        ("`gibbs` on LDA with 8 tokens", 50, _fitted, sb.LDA(2, 0.5, 0.5), DOCUMENTS, "gibbs", 50),
        ("`calibrate` on NumPy's draws", 200, _calibrated),
    ]
    return [partial(_count_failures, *case) for case in cases]
