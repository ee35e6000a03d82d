import numpy as np
import pytest
from scipy import sparse, stats
from support.monte_carlo import assert_mean

from stickbreak import processes
from stickbreak.errors import InputError
from stickbreak.processes import dirichlet_multinomial_log_pmf as log_pmf


@pytest.mark.parametrize(
    ("alpha", "mean"),
    [([103, 302, 202], [0.16969, 0.49753, 0.33278]), ([10, 4, 39], [0.18868, 0.07547, 0.73585])],
)
def test_moments_of_the_worked_posteriors(alpha, mean):
    assert processes.dirichlet_mean(alpha) == pytest.approx(mean, abs=5e-6)
    assert processes.dirichlet_covariance(alpha) == pytest.approx(stats.dirichlet.cov(alpha))


def test_marginal_sd():
    sd = processes.dirichlet_sd([[100, 100, 100], [1, 1, 1]])
    assert sd[:, 0] == pytest.approx([0.027171, 0.235702], abs=5e-7)


def test_sd_does_not_cancel_when_one_category_holds_nearly_all():
    first, second = processes.dirichlet_sd([1e15, 1e-3])
    assert first == pytest.approx(second, abs=0) and first > 0


@pytest.mark.parametrize(("alpha", "largest"), [(0.1, 0.891), (1, 11 / 18), (10, 0.424)])
def test_mean_largest_share(alpha, largest):
    draws = processes.draw_dirichlet([alpha] * 3, (1, 20_000), random_seed=1)
    assert_mean(draws.max(axis=-1), largest)


@pytest.mark.parametrize("alpha", [1e-4, 0.001, 0.1, 1, 100])
def test_draws_are_finite_with_finite_density(alpha):
    log_p = processes.draw_dirichlet([alpha] * 20, 2000, log=True, random_seed=2)
    assert np.isfinite(log_p).all()
    assert np.exp(log_p).sum(axis=1) == pytest.approx(1)
    assert np.isfinite(processes.dirichlet_log_density(log_p, [alpha] * 20)).all()


def test_each_vector_of_a_batch_gets_its_own_draws():
    alpha = np.array([[0.2, 0.7, 3], [40, 2, 1]])
    draws = processes.draw_dirichlet(alpha, 3000, random_seed=3)
    assert draws.shape == (3000, 2, 3)
    marginals = stats.beta(alpha, alpha.sum(axis=1, keepdims=True) - alpha)
    assert stats.kstest(marginals.cdf(draws), "uniform").pvalue.min() > 1e-3
    assert np.array_equal(draws, processes.draw_dirichlet(alpha, 3000, random_seed=3))


def test_log_density():
    p, alpha = np.array([0.2, 0.3, 0.5]), [0.5, 2, 7]
    expected = stats.dirichlet.logpdf(p, alpha)
    assert processes.dirichlet_log_density(np.log(p), alpha) == pytest.approx(expected)
    assert processes.dirichlet_log_density([-np.inf, 0], [1, 2]) == pytest.approx(np.log(2))


@pytest.mark.parametrize("shape", [(4,), (5, 4), (3, 1, 4), (3, 5, 4)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_log_pmf_broadcasts_and_matches_scipy(shape, form):
    rng = np.random.default_rng(4)
    counts, alpha = rng.poisson(2, (5, 4)), rng.gamma(1, size=shape)
    expected = stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum(axis=1))
    assert log_pmf(form(counts), alpha) == pytest.approx(expected)


def test_two_categories_are_beta_binomial_and_one_trial_is_bernoulli():
    assert log_pmf([7, 3], [2, 5]) == pytest.approx(stats.betabinom.logpmf(7, 10, 2, 5))
    assert log_pmf([1, 0], [[2, 5], [1, 1]]) == pytest.approx(np.log([2 / 7, 1 / 2]))
    assert log_pmf([1, 1], [1, 1], coefficient=False) == pytest.approx(np.log(1 / 6))


def test_log_pmf_tends_to_the_multinomial():
    p = np.array([0.2, 0.3, 0.5])
    expected = stats.multinomial.logpmf([30, 0, 12], 42, p)
    assert log_pmf([30, 0, 12], 1e18 * p) == pytest.approx(expected, abs=1e-9)


def test_a_row_of_zeros_scores_zero_and_the_input_is_untouched():
    counts = sparse.csr_array([[0.0, 0.0], [5.0, 1.0]])
    assert log_pmf(counts, [0.3, 2])[0] == 0
    assert counts.data.tolist() == [5, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: processes.draw_dirichlet([1, 0]), r"alpha\[1\] is 0"),
        (lambda: processes.draw_dirichlet([1, np.nan]), r"alpha\[1\] is nan"),
        (lambda: processes.draw_dirichlet(2), "single value"),
        (lambda: processes.draw_dirichlet([]), "at least one category"),
        (lambda: processes.draw_dirichlet([1, 1], -1), "size"),
        (lambda: processes.draw_dirichlet([1, 1], 10**14), "memory"),
        (lambda: processes.dirichlet_log_density([0.5, 0.5], [1, 1]), "logarithms"),
        (lambda: processes.dirichlet_log_density([-3, -3], [1, 1]), "must be 1"),
        (lambda: log_pmf([[1, 2], [0, 0.5]], [1, 1]), "row 1, column 1 holds 0.5"),
        (lambda: log_pmf([1, 2, 3], [1, 1]), "3 categories"),
        (lambda: log_pmf(np.ones((3, 2)), np.ones((2, 2))), "broadcast"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
