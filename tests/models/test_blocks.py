"""The public blocks inside a model of one's own, under PyMC's predictive sampling."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support.monte_carlo import assert_mean

from stickbreak import blocks

OPTIONS = {"random_seed": 1, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def predictive(model, **posterior):
    """Return replicates of ``y``, for a posterior that always holds these values."""
    idata = pm.sample_prior_predictive(300, model=model, **OPTIONS)
    idata["posterior"] = idata["prior"].to_dataset().copy(deep=True)
    for name, value in posterior.items():
        idata["posterior"][name].values[:] = value
    again = pm.sample_posterior_predictive(idata, model=model, progressbar=False, **OPTIONS)
    return idata, again["posterior_predictive"]["y"].to_numpy()


@pytest.mark.parametrize("alpha", [np.array([1.0, 2, 5]), np.array([1e-3, 2e-3, 5e-3])])
def test_the_log_dirichlet_and_multinomial(alpha):
    with pm.Model(coords={"category": list("abc")}) as model:
        log_p = blocks.log_dirichlet("log_p", alpha, counts=[20, 0, 0], dims="category")
        blocks.log_multinomial("y", 20, log_p, observed=[20, 0, 0], dims="category")
    shares = np.array([0.7, 0.2, 0.1])
    idata, replicated = predictive(model, log_p=np.log(shares))
    drawn, law = idata["prior_predictive"]["y"].to_numpy(), stats.dirichlet_multinomial(alpha, 20)
    assert np.isfinite(idata["prior"]["log_p"]).all()
    assert_mean(drawn, law.mean())
    assert_mean((drawn - law.mean()) ** 2, law.var())
    assert_mean(replicated, 20 * shares)
    assert_mean((replicated - 20 * shares) ** 2, 20 * shares * (1 - shares))


@pytest.mark.parametrize("discount", [0.0, 0.4])
def test_stick_breaking(discount):
    with pm.Model() as model:
        log_weights = blocks.log_stick_breaking("log_weights", 2.0, discount, n_sticks=3)
        blocks.log_multinomial("y", 20, log_weights, observed=[12, 5, 3])
    # Each break takes half of what is left.
    halves = np.log(0.5) if discount else 2 * np.log(2)
    shares = np.array([0.5, 0.25, 0.25])
    idata, replicated = predictive(model, log_weights_breaks=halves, log_weights=np.log(shares))
    first, second = (1 - discount) / 3, (1 - discount) / (3 + discount)
    expected = np.array([first, (1 - first) * second, (1 - first) * (1 - second)])
    assert_mean(np.exp(idata["prior"]["log_weights"]), expected)
    assert_mean(idata["prior_predictive"]["y"], 20 * expected)
    assert_mean(replicated, 20 * shares)


def test_the_sparse_likelihood_with_groups():
    table, groups = [[9, 0, 1], [4, 6, 0], [0, 0, 30]], [1, 1, 0]
    with pm.Model() as model:
        log_alpha = pm.Normal("log_alpha", shape=(2, 3))
        blocks.sparse_dirichlet_multinomial("y", log_alpha, table, groups=groups)
    alpha = np.array([[1.0, 2, 5], [6, 3, 1]])
    idata, replicated = predictive(model, log_alpha=np.log(alpha))
    law = stats.dirichlet_multinomial(alpha[groups], [10, 10, 30])
    assert_mean(idata["prior_predictive"]["y"], np.array([[10], [10], [30]]) / 3)
    assert_mean(replicated, law.mean())
    assert_mean((replicated - law.mean()) ** 2, law.var())
