import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

from stickbreak.diagnostics.convergence import check_convergence
from stickbreak.diagnostics.exact import beta_uniforms, check_dirichlet

ALPHA = np.array([10.0, 4.0, 39.0])


def autocorrelated(rng, shape, rho):
    """Stationary AR(1) standard normals along axis 1."""
    noise = rng.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def log_draws(alpha, seed=0, rho=0.0):
    """Exact draws of log p, with autocorrelation from a Gaussian copula."""
    rng, shape = np.random.default_rng(seed), (4, 1000, len(alpha))
    first, second = (special.ndtr(autocorrelated(rng, shape, rho)) for _ in range(2))
    log_gammas = np.log(special.gammaincinv(alpha + 1, first)) + np.log(second) / alpha
    return special.log_softmax(log_gammas, axis=-1)


def check(log_p, alpha=ALPHA):
    return check_dirichlet(log_p, alpha, pd.RangeIndex(len(alpha)))


def test_the_beta_cdf_is_right_at_both_ends_and_where_p_underflows():
    x = np.array([1e-9, 0.3, 0.9])
    assert beta_uniforms(np.log(x), np.log1p(-x), 0.5, 2) == pytest.approx(
        stats.beta.cdf(x, 0.5, 2)
    )
    # Beta(a, 1) has the CDF x^a.
    assert beta_uniforms(np.array(-2000.0), np.array(0.0), 0.001, 1) == pytest.approx(np.exp(-2))
    assert beta_uniforms(np.array(0.0), np.array(-2000.0), 1, 0.001) == pytest.approx(
        1 - np.exp(-2)
    )


def test_under_two_percent_of_correct_runs_fail():
    cases = [(ALPHA, 0.0), (ALPHA, 0.7), (np.array([10.001, 0.001, 0.001]), 0.5)]
    runs = [check(log_draws(a, seed, rho), a).ok for a, rho in cases for seed in range(70)]
    assert np.mean(runs) > 0.98


def test_forgetting_the_prior_fails():
    assert "do not match" in repr(check(log_draws(ALPHA - 1)))
    posterior = np.array([103.0, 302.0, 202.0])
    assert check(log_draws(posterior - [3, 2, 2]), posterior).status == "failed"


def test_draws_that_are_too_narrow_fail():
    result = check(log_draws(1.3 * ALPHA))
    assert result.status == "failed"
    assert result.tables["exact"]["width_ratio"].max() < 0.92


@pytest.mark.parametrize("stuck", [slice(0, 1), slice(None)])
def test_stuck_chains_fail(stuck):
    log_p = log_draws(ALPHA)
    log_p[stuck] = np.log(ALPHA / ALPHA.sum())
    assert check(log_p).status == "failed"


def test_right_marginals_with_the_wrong_dependence_fail():
    alpha = np.array([50.0, 50.0, 50.0, 50.0])
    covariance = (
        4
        / 3
        * np.array(
            [
                [1, -0.6, -0.2, -0.2],
                [-0.6, 1, -0.2, -0.2],
                [-0.2, -0.2, 1, -0.6],
                [-0.2, -0.2, -0.6, 1],
            ]
        )
    )
    noise = np.random.default_rng(0).multivariate_normal(np.zeros(4), 0.75 * covariance, (4, 1000))
    p = stats.beta.ppf(special.ndtr(noise), 50, 150)
    assert "the dependence of" in repr(check(np.log(p / p.sum(axis=-1, keepdims=True)), alpha))


def test_one_wrong_category_among_many_is_found():
    alpha = np.r_[np.full(20, 30.0), np.full(180, 0.001)]
    wrong = alpha.copy()
    wrong[150] = 0.002
    assert check(log_draws(alpha), alpha).ok
    assert "p[150]" in check(log_draws(wrong), alpha).findings[0].message


def test_a_constant_quantity_passes_but_chains_stuck_apart_do_not():
    assert check_convergence({"n_clusters": np.full((4, 100), 3)}).ok
    assert not check_convergence({"n_clusters": np.repeat([[3], [3], [3], [4]], 100, axis=1)}).ok


def test_a_lone_chain_that_drifts_fails():
    noise = np.random.default_rng(0).normal(size=(1, 1001))
    assert check_convergence({"x": noise}).ok
    assert not check_convergence({"x": noise + np.linspace(0, 2, 1001)}).ok


def test_too_few_draws_fail():
    assert "too short" in repr(check(log_draws(ALPHA)[:, :3]))
