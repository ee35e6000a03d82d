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


def _fitted(model, data, method, seed):
    fit = sb.fit(model, data, method=method, cores=1, random_seed=seed, progressbar=False)
    return sb.check(fit, model, data).ok


def _calibrated(seed):
    sampler = partial(dirichlet, None, draws=50)
    return sb.calibrate(DIRICHLET, sampler, simulations=20, random_seed=seed, progressbar=False).ok


def _count_failures(name, passes, runs):
    failed = sum(not passes(seed) for seed in range(runs))
    return [(name, f"under {LIMIT:.0%} fail", f"{failed} of {runs}", failed < LIMIT * runs)]


def jobs():
    """Return functions that each give rows of (case, expected, found, passed)."""
    tiny, counts = sb.DirichletMultinomial(0.001), [12, 7, 1, 0, 0, 0]
    cases = [
        ("NumPy's draws of Dir(103, 302, 202)", partial(_numpy_draws, DIRICHLET, [100, 300, 200], float), 300),
        ("The same at α = 0.001, in float32 with zeros", partial(_numpy_draws, tiny, counts, np.float32), 300),
        ("`nuts` on a Dirichlet-multinomial", partial(_fitted, DIRICHLET, [9, 3, 38], "nuts"), 60),
        ("`gibbs` on a mixture of 6 rows", partial(_fitted, sb.DPMixture(GAUSSIAN), ROWS, "gibbs"), 60),
        ("`gibbs` on LDA with 8 tokens", partial(_fitted, sb.LDA(2, 0.5, 0.5), DOCUMENTS, "gibbs"), 60),
        ("`calibrate` on NumPy's draws", _calibrated, 200),
    ]
    return [partial(_count_failures, *case) for case in cases]
