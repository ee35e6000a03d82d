import math

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from stickbreak.components.overdispersed_terms import collect_terms, fill_rising, log_pmf

TABLE = np.array([[5, 0, 40, 0], [0, 0, 0, 0], [5, 1, 900, 0], [2, 1, 40, 0]])


@pytest.mark.parametrize("a", [1e-200, 1e-4, 0.7, 6.9, 7.0, 30.0, 999.0, 1e5, 1e12, 1e30])
def test_rising_factorials_match_their_defining_sums(a):
    counts = np.array([0.0, 1, 2, 5, 7, 8, 9, 60, 5000])
    table = np.empty((len(counts), 3))
    fill_rising(math.log(a), counts, 0, len(counts), table)
    for count, found in zip(counts, table, strict=True):
        factors = a + np.arange(count)
        sums = np.log(factors), a / factors, (a / factors) ** 2
        np.testing.assert_allclose(found, list(map(math.fsum, sums)), rtol=1e-8, atol=1e-10)


def test_equal_counts_of_a_category_are_one_term():
    terms = collect_terms(csr_array(TABLE))
    assert terms.counts.tolist() == [2, 5, 1, 40, 900, 0, 43, 45, 906]
    assert terms.repeats.tolist() == [1, 2, 2, 2, 1, 1, 1, 1, 1]


def test_log_pmf_matches_scipy_and_a_row_of_zeros_gets_zero():
    shares, totals = np.array([[0.1, 0.2, 0.6, 0.1]] * 3), np.array([0.01, 9.0, 4000.0])
    found = log_pmf(csr_array(TABLE), shares, totals)
    for m, alpha in enumerate(shares * totals[:, None]):
        rows = TABLE[[0, 2, 3]]
        expected = stats.dirichlet_multinomial.logpmf(rows, alpha, rows.sum(axis=1))
        np.testing.assert_allclose(found[[0, 2, 3], m], expected, rtol=1e-9)
    assert found[1].tolist() == [0, 0, 0]


def test_log_pmf_tends_to_the_multinomial_and_allows_a_zero_share():
    shares = np.array([0.1, 0.2, 0.7, 0.0])
    found = log_pmf(csr_array(TABLE[[0, 2]]), shares[None], np.array([1e18]))[:, 0]
    expected = [stats.multinomial.logpmf(row, row.sum(), shares) for row in TABLE[[0, 2]]]
    np.testing.assert_allclose(found, expected, rtol=1e-11)
