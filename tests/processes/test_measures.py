import numpy as np
import pytest
from scipy import stats
from support.monte_carlo import assert_mean

from stickbreak import processes
from stickbreak.errors import InputError


def uniform(rng, n):
    return rng.random(n)


def test_stick_weights():
    assert processes.stick_weights([0.5, 0.5, 0.2]) == pytest.approx([0.5, 0.25, 0.05, 0.2])
    assert processes.stick_weights([0, 1, 0.5]).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("discount", [0, 0.4])
def test_sticks_break_by_beta_fractions(discount):
    weights = processes.draw_sticks(4, 2, 4000, discount=discount, random_seed=1)
    assert weights.sum(axis=1) == pytest.approx(1)
    fractions = weights[:, :-1] / weights[:, ::-1].cumsum(axis=1)[:, :0:-1]
    law = stats.beta(1 - discount, 2 + discount * np.arange(1, 5))
    assert stats.kstest(law.cdf(fractions), "uniform").pvalue.min() > 1e-3
    assert_mean(weights[None, :, -1], processes.expected_leftover(4, 2, discount=discount))


def test_log_sticks_are_finite_at_tiny_alpha():
    assert np.isfinite(processes.draw_sticks(50, 1e-4, 100, log=True, random_seed=1)).all()


def test_the_urn_is_exchangeable_and_dirichlet_multinomial():
    balls = processes.draw_urn(6, [0.5, 1, 2], 10_000, random_seed=2)
    seen = np.bincount((balls == 2).sum(axis=1))
    assert stats.chisquare(seen, 10_000 * stats.betabinom.pmf(range(7), 6, 2, 1.5)).pvalue > 1e-3
    assert_mean(balls[None] == 0, 0.5 / 3.5)


@pytest.mark.parametrize(
    ("observed", "counts"), [(None, [0, 0, 0]), ([0.1, 0.1, 0.15, 0.9], [3, 0, 1])]
)
def test_the_process_is_dirichlet_on_a_partition(observed, counts):
    rng = np.random.default_rng(3)
    draws = [
        processes.draw_dirichlet_process(3, uniform, observed=observed, random_seed=rng)
        for _ in range(800)
    ]
    masses = np.array([np.diff(g.cdf([0, 0.2, 0.5, 1])) for g in draws])
    alpha = 3 * np.array([0.2, 0.3, 0.5]) + counts
    levels = stats.beta.cdf(masses, alpha, alpha.sum() - alpha)
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
    assert max(g.leftover for g in draws) <= 1e-8


def test_the_pitman_yor_posterior_seats_like_the_restaurant():
    rng = np.random.default_rng(4)
    options = {"observed": [2, 2, 2, 5], "discount": 0.5, "max_atoms": 200, "random_seed": rng}
    draws = [processes.draw_dirichlet_process(1, uniform, **options) for _ in range(600)]
    assert_mean([[g.weights[:3] for g in draws]], [2.5 / 5, 0.5 / 5, 2 / 5 * 0.5 / 3])
    assert {len(g.atoms) for g in draws} == {202}
    assert all(g.leftover > 1e-8 for g in draws)


def test_a_scipy_base_in_two_dimensions():
    base = stats.multivariate_normal([0, 0])
    g = processes.draw_dirichlet_process(1e-6, base, observed=[[1, 2], [1, 2]], random_seed=5)
    assert g.weights.sum() == pytest.approx(1)
    assert g.draw(3, random_seed=1).tolist() == [[1, 2]] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: processes.stick_weights([0.5, 2]), r"fractions\[1\] is 2"),
        (lambda: processes.draw_urn(3, [[1, 1]]), "one number per colour"),
        (lambda: processes.draw_dirichlet_process(1, "normal"), "base must be"),
        (lambda: processes.draw_dirichlet_process(1, lambda rng, n: 0), "must give"),
        (lambda: processes.draw_dirichlet_process(1, uniform, observed=[np.nan]), "finite"),
        (lambda: processes.draw_dirichlet_process(1, uniform, observed=[[1, 2]]), "shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
