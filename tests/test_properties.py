"""Whatever the model, shape and settings, a fit is finite and normalised, or is refused clearly."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import stickbreak as sb

pytestmark = [
    pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

SEEDS = 12
#: The only reasons for which these inputs may be refused.
REFUSALS = "'exact' does not apply|one row|constant|collinear|no answers|spread from|prior mean"
CONCENTRATIONS = [None, 1e-9, 1e-3, 1.0, 1e4, 1e9, sb.Gamma(0.01, 0.01), sb.Gamma(1e4, 1)]
SHORT = {
    "exact": {"draws": 20, "chains": 2},
    "gibbs": {"draws": 20, "tune": 10, "chains": 2},
    "vi": {"draws": 20, "tune": 30},
    "map": {"tune": 30, "chains": 1},
    "nuts": {"draws": 20, "tune": 30, "chains": 1},
}


def one_of(rng, options):
    return options[rng.integers(len(options))]


def counts(rng, fewest_columns=1):
    shape = one_of(rng, [1, 2, 7, 25]), one_of(rng, [fewest_columns, 2, 5, 40])
    table = rng.poisson(one_of(rng, [0.1, 3, 1e3, 1e9]) * rng.gamma(0.5, size=shape))
    table[rng.random(shape[0]) < 0.15] = 0
    table[:, rng.random(shape[1]) < 0.15] = 0
    return table


def measurements(rng):
    shape = one_of(rng, [1, 2, 3, 9, 40]), one_of(rng, [1, 2, 5])
    table = one_of(rng, [rng.standard_normal, rng.standard_cauchy])(shape)
    if rng.random() < 0.3:
        table = table.round()
    if rng.random() < 0.3:
        table = table[rng.integers(len(table), size=len(table))]
    if rng.random() < 0.3:
        table[rng.random(shape) < 0.2] = np.nan
    return (table + one_of(rng, [0, 1e6])) * one_of(rng, [1, 1e-30, 1e30])


def answers(rng):
    table = pd.DataFrame(counts(rng) % one_of(rng, [1, 2, 5]))
    return table.mask(rng.random(table.shape) < one_of(rng, [0, 0.3]))


def corpus(rng):
    shape = one_of(rng, [1, 2, 12]), one_of(rng, [1, 3, 30])
    return rng.poisson(one_of(rng, [0.2, 1, 30]) * rng.gamma(0.5, size=shape))


def mixture(rng, component):
    alpha = one_of(rng, CONCENTRATIONS)
    if rng.random() < 0.4:
        return sb.FiniteMixture(one_of(rng, [1, 2, 30]), component, alpha)
    return sb.DPMixture(component, alpha, one_of(rng, [0, 0, 0.5, 0.99]))


def dirichlet(rng):
    return sb.DirichletMultinomial(one_of(rng, [1e-12, 1e-3, 1, 1e4, 1e12])), counts(rng), ["exact"]


def hierarchical(rng):
    alpha, centre = one_of(rng, [1e-3, 1, 1e4]), one_of(rng, [-10, 3, 30])
    return sb.HierarchicalDirichletMultinomial(None, alpha, centre), counts(rng, 2), ["nuts"]


def gaussian(rng):
    fixed = {"mean": 0, "mean_precision": one_of(rng, [1e-6, 1e6]), "scale": one_of(rng, [1e-6, 1])}
    component = sb.Gaussian(one_of(rng, ["full", "diag"]), **one_of(rng, [{}, {}, fixed]))
    return mixture(rng, component), measurements(rng), ["gibbs", "vi", "exact"]


def poisson(rng):
    component = sb.Poisson(one_of(rng, [1e-3, 1, 1e4]), one_of(rng, [None, 1e-6, 1e3]))
    return mixture(rng, component), counts(rng), ["gibbs", "vi", "exact"]


def categorical(rng):
    component = sb.Categorical(one_of(rng, CONCENTRATIONS))
    return mixture(rng, component), answers(rng), ["gibbs", "vi", "exact"]


def multinomial(rng):
    component = sb.Multinomial(one_of(rng, CONCENTRATIONS))
    return mixture(rng, component), counts(rng), ["gibbs", "vi", "exact"]


def overdispersed(rng):
    prior = one_of(rng, [None, sb.Gamma(0.1, 10), sb.Gamma(100, 1e-4)])
    component = sb.OverdispersedMultinomial(one_of(rng, [None, 1e-3, 1e3]), prior)
    return mixture(rng, component), counts(rng, 2), ["gibbs", "map"]


def lda(rng):
    alpha, eta = one_of(rng, CONCENTRATIONS), one_of(rng, CONCENTRATIONS)
    return sb.LDA(one_of(rng, [1, 2, 7, 70]), alpha, eta), corpus(rng), ["gibbs", "vi", "exact"]


def hdp(rng):
    return sb.HDP(*(one_of(rng, CONCENTRATIONS) for _ in range(3))), corpus(rng), ["gibbs"]


def assert_shares(shares):
    shares = np.asarray(shares, float)
    assert (shares >= 0).all()
    assert shares.sum(axis=-1) == pytest.approx(1, abs=1e-4)


def assert_sound(fit, data):
    posterior = fit.idata["posterior"]
    for name in {"p", "theta", "weights"} & set(posterior):
        assert_shares(posterior[name])
    for name in {"log_p", "phi", "alpha", "eta", "gamma"} & set(posterior):
        assert np.isfinite(posterior[name]).all(), name
    predicted = fit.predict(data)
    assert len(predicted) == len(data)
    assert_shares(predicted)
    assert np.isfinite(fit.score(data)).all()
    assert len(fit.summary()) > 0
    assert repr(fit).startswith(fit.verdict.status.upper())


@pytest.mark.parametrize(
    "case",
    [dirichlet, hierarchical, gaussian, poisson, categorical, multinomial, overdispersed, lda, hdp],
)
def test_a_fit_is_sound_or_clearly_refused(case):
    fitted = Counter()
    for seed in range(SEEDS):
        model, data, methods = case(np.random.default_rng([seed, len(case.__name__)]))
        for method in methods:
            print(f"seed {seed}: {model} by {method}")
            try:
                fit = sb.fit(model, data, method=method, random_seed=seed, **SHORT[method])
            except sb.InputError as error:
                assert re.search(REFUSALS, str(error))
            else:
                assert_sound(fit, data)
                fitted[method] += 1
    assert fitted.keys() == set(methods)
    assert fitted[methods[0]] >= SEEDS / 2
