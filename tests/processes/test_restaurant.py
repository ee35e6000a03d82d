from collections import Counter

import numpy as np
import pytest
from scipy import integrate, stats
from support.monte_carlo import assert_mean

from stickbreak import processes
from stickbreak.errors import InputError
from stickbreak.processes.priors import Gamma

PRIORS = [
    {"alpha": 1.3},
    {"alpha": 0.7, "discount": 0.4},
    {"alpha": -0.2, "discount": 0.5},
    {"alpha": 2.5, "n_components": 3},
    {"alpha": 2.5, "n_components": 1},
]


def seatings(n, alpha, discount=0.0, n_components=None):
    """Return the probability of every seating, multiplied out one customer at a time."""
    law = {(0,): 1.0}
    for seated in range(1, n):
        longer = {}
        for tables, probability in law.items():
            sizes = np.bincount(tables)
            if n_components:
                share = alpha / n_components
                weights = [*(sizes + share), share * max(n_components - len(sizes), 0)]
            else:
                weights = [*(sizes - discount), alpha + discount * len(sizes)]
            for table, weight in enumerate(weights):
                longer[*tables, table] = probability * weight / (seated + alpha)
        law = longer
    return law


def test_worked_seating():
    assert processes.seating_probabilities([3, 2, 2], 1) * 8 == pytest.approx([3, 2, 2, 1])
    assert processes.seating_probabilities([], 1) == [1]
    assert processes.seating_probabilities([2, 1], 1, discount=0.5) * 4 == pytest.approx(
        [1.5, 0.5, 2]
    )
    assert processes.seating_probabilities([2, 1], 2, n_components=2) * 5 == pytest.approx(
        [3, 2, 0]
    )


@pytest.mark.parametrize("prior", PRIORS)
def test_closed_forms_match_enumeration(prior):
    by_count = np.zeros(7)
    for tables, probability in seatings(6, **prior).items():
        sizes = np.bincount(tables)
        log_probability = processes.partition_log_probability(sizes, **prior)
        assert np.exp(log_probability) == pytest.approx(probability)
        by_count[len(sizes)] += probability
    assert processes.table_count_pmf(6, **prior, max_tables=6) == pytest.approx(by_count)
    assert processes.table_count_pmf(6, **prior, max_tables=2) == pytest.approx(by_count[:3])
    assert processes.expected_tables(6, **prior) == pytest.approx(by_count @ np.arange(7))


@pytest.mark.parametrize("prior", PRIORS[:-1])
def test_draws_match_enumeration(prior):
    law = {tables: p for tables, p in seatings(5, **prior).items() if p > 0}
    seen = Counter(map(tuple, processes.draw_restaurant(5, size=20_000, random_seed=1, **prior)))
    assert set(seen) <= set(law)
    expected = 20_000 * np.array(list(law.values()))
    assert stats.chisquare([seen[tables] for tables in law], expected).pvalue > 1e-3


def test_growth_of_the_number_of_tables():
    assert processes.expected_tables(100, 1) == pytest.approx(5.18738, abs=5e-6)
    plain = [processes.expected_tables(n, 3) for n in (10**5, 10**6)]
    assert plain[1] - plain[0] == pytest.approx(3 * np.log(10), rel=1e-4)
    power = [processes.expected_tables(n, 3, discount=0.5) for n in (10**5, 10**6)]
    assert power[1] / power[0] == pytest.approx(10**0.5, rel=0.01)


def test_the_finite_mixture_tends_to_the_restaurant():
    limit = processes.partition_log_probability([3, 2, 2], 1)
    gaps = [
        abs(processes.partition_log_probability([3, 2, 2], 1, n_components=k) - limit)
        for k in (10, 1000, 100_000)
    ]
    assert gaps[0] > gaps[1] > gaps[2] and gaps[2] < 1e-4


def test_limits_of_alpha():
    assert processes.table_count_pmf(30, 1e-12)[1] == pytest.approx(1)
    assert processes.table_count_pmf(300, 1e14)[300] == pytest.approx(1)
    assert not processes.draw_restaurant(30, 1e-12, random_seed=1).any()
    assert processes.draw_restaurant(30, 1e12, random_seed=1).tolist() == list(range(30))


def test_table_count_of_a_million_customers():
    pmf = processes.table_count_pmf(10**6, 2)
    opens = 2 / (2 + np.arange(10**6))
    k = np.arange(len(pmf))
    assert pmf.sum() == pytest.approx(1)
    assert pmf @ k == pytest.approx(opens.sum())
    assert pmf @ (k - opens.sum()) ** 2 == pytest.approx((opens * (1 - opens)).sum())


@pytest.mark.parametrize("prior", [Gamma(1, 1), Gamma(0.05, 0.01), Gamma(400, 100)])
@pytest.mark.parametrize("options", [{}, {"discount": 0.3}, {"n_components": 4}])
def test_table_count_averages_over_a_gamma_prior(prior, options):
    def at_quantile(u):
        alpha = max(stats.gamma.ppf(u, prior.shape) / prior.rate, 1e-100)
        return processes.table_count_pmf(20, alpha, max_tables=20, **options)

    expected = integrate.quad_vec(at_quantile, 0, 1, epsabs=1e-5)[0]
    pmf = processes.table_count_pmf(20, prior, max_tables=20, **options)
    assert pmf == pytest.approx(expected, abs=1e-5)


def test_long_seatings_have_the_expected_tables():
    tables = processes.draw_restaurant(500, 2, (1, 1000), discount=0.3, random_seed=2)
    assert_mean(tables.max(axis=-1) + 1, processes.expected_tables(500, 2, discount=0.3))


def test_an_empty_restaurant():
    assert processes.table_count_pmf(0, 1).tolist() == [1]
    assert processes.expected_tables(0, 1) == processes.partition_log_probability([], 1) == 0
    assert processes.draw_restaurant(0, 1).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: processes.seating_probabilities([2, 0], 1), r"sizes\[1\] is 0"),
        (lambda: processes.seating_probabilities([1, 1], 1, n_components=1), "2 tables"),
        (lambda: processes.expected_tables(5, 0), "alpha"),
        (lambda: processes.expected_tables(5, -0.6, discount=0.5), "above −discount"),
        (lambda: processes.expected_tables(5, 1, discount=1), "discount"),
        (lambda: processes.expected_tables(5, 1, discount=0.5, n_components=3), "no discount"),
        (lambda: processes.draw_restaurant(2.5, 1), "whole number"),
        (lambda: processes.draw_restaurant(10**12, 1), "at most"),
        (lambda: processes.table_count_pmf(10**6, 1e7), "too large"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
