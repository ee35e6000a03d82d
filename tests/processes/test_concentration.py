import numpy as np
import pytest
from scipy import special
from support.monte_carlo import assert_mean

from stickbreak.processes.compiled import digamma, log_rising
from stickbreak.processes.concentration import update_concentration


@pytest.mark.parametrize("x", [1e-8, 0.5, 99.9, 100.0, 1e6, 1e15])
def test_special_functions_hold_their_precision(x):
    assert log_rising(x, 7.0) == pytest.approx(np.log(x + np.arange(7)).sum(), rel=1e-12)
    assert digamma(x) == pytest.approx(special.digamma(x), rel=1e-12)


def test_the_update_matches_quadrature():
    clusters, rows, shape, rate = 5, 82, 2.0, 4.0
    terms = np.array([[clusters, 1, 0, 1], [-1, 1, 0, rows]], float)
    rng, chain = np.random.default_rng(0), [1.0]
    for _ in range(8000):
        chain.append(update_concentration(rng, chain[-1], terms, shape, rate))
    grid = np.linspace(1e-6, 15, 30_001)
    log_density = (shape - 1 + clusters) * np.log(grid) - rate * grid
    weights = special.softmax(log_density + special.gammaln(grid) - special.gammaln(grid + rows))
    for power in (1, 2):
        assert_mean(np.array([chain]) ** power, weights @ grid**power)
