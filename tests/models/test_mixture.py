import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import mixtures as tiny
from support.mixtures import CASES, PRIORS, exact_features, exact_joint, features
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.models.stick_block import log_stick_breaking

QUIET = {"random_seed": 1, "progressbar": False}
#: Runs a graph in Python, which for a few evaluations is far quicker than compiling it.
UNCOMPILED = "FAST_COMPILE"


def evaluator(graph, outputs):
    """Return a function from a point in unconstrained space to the outputs."""
    outputs = graph.replace_rvs_by_values(outputs)
    return graph.compile_fn(
        outputs, inputs=graph.value_vars, on_unused_input="ignore", mode=UNCOMPILED
    )


def random_points(graph, count):
    rng, start = np.random.default_rng(0), graph.initial_point()
    return [{name: rng.normal(0, 0.5, x.shape) for name, x in start.items()} for _ in range(count)]


@pytest.mark.parametrize(
    ("case", "prior"), list(zip(CASES, [*PRIORS, *PRIORS], strict=True)), ids=str
)
def test_the_graph_and_the_kernels_give_one_likelihood(case, prior):
    model = PRIORS[prior](CASES[case].component)
    model = model.resolve(data := model.prepare(CASES[case].table))
    graph, names = model.to_pymc(data), ["log_likelihood", "weights", *model.component.dims]
    evaluate = evaluator(graph, [graph[name] for name in names])
    for point in random_points(graph, 3):
        values = dict(zip(names, evaluate(point), strict=True))
        logs = model.component.log_density(data, values)
        expected = special.logsumexp(logs, axis=0, b=values["weights"][:, None]).sum()
        assert values["log_likelihood"] == pytest.approx(expected)
        assert values["weights"].sum() == pytest.approx(1)


@pytest.mark.parametrize("case", ["full", "diagonal with gaps", "poisson"])
def test_the_graphs_prior_gives_the_kernels_marginal(case):
    """Each of many components is a draw from the prior, so their densities average to it."""
    component, table, evidence = CASES[case]
    component = component.resolve(data := component.prepare(table))
    with pm.Model(coords={"cluster": range(20_000), **component.coords(data)}):
        log_f = pm.draw(component.pymc_term(data), random_seed=1, mode=UNCOMPILED)
    assert_mean(np.exp(log_f.T)[None], [evidence((row,)) for row in range(5)])


def test_dirichlet_process_sticks_have_their_means():
    with pm.Model():
        log_weights = log_stick_breaking("log_weights", 2.0, n_sticks=4)
    weights = np.exp(pm.draw(log_weights, 2000, random_seed=1, mode=UNCOMPILED))
    assert_mean([weights], [1 / 3, 2 / 9, 4 / 27, 8 / 27])


def test_nuts_matches_enumeration():
    points, mean, scale = tiny.POINTS[:, :1], tiny.MEAN[:1], tiny.SCALE[:1, :1]
    model = sb.DPMixture(sb.Gaussian("full", mean, tiny.PRECISION, tiny.DOF, scale), sb.Gamma(4, 8))
    fit = sb.fit(model, points, method="nuts", draws=700, tune=400, chains=2, **QUIET)
    alphas = stats.gamma.ppf((np.arange(400) + 0.5) / 400, 4) / 8
    joint = exact_joint(
        model, lambda rows: tiny.gaussian_evidence(points[list(rows)], mean, scale), alpha=alphas
    )
    assert_mean(features(fit.draws.values["assignments"]), exact_features(joint))
    assert_mean(fit.draws.values["alpha"], np.average(alphas, weights=joint.sum(axis=0)))
    assert "does not bind" in repr(fit.check())


def test_advi_finds_the_clusters_and_says_that_the_truncation_binds():
    counts = np.random.default_rng(0).poisson(np.repeat([2, 40], [60, 40]))
    with pytest.warns(sb.CheckWarning, match="truncation at 2 clusters binds"):
        fit = sb.fit(sb.DPMixture(sb.Poisson(), truncation=2), counts, method="advi", **QUIET)
    means = [counts[:60].mean(), counts[60:].mean()]
    np.testing.assert_allclose(fit.profiles[0], means, rtol=0.05)


@pytest.mark.parametrize(("alpha", "discount"), [(1.0, 0), (sb.Gamma(2, 4), 0), (0.5, 0.2)])
def test_the_default_truncation_is_the_least_that_meets_its_bound(alpha, discount):
    sticks = sb.DPMixture(alpha=alpha, discount=discount).n_sticks(100)

    def rows_on_last(count):
        def given(a):
            rests = a + discount * np.arange(1, count)
            return 100 * stats.beta.mean(rests, 1 - discount).prod()

        if isinstance(alpha, sb.Gamma):
            return stats.gamma(alpha.shape, scale=1 / alpha.rate).expect(given, lb=1e-9)
        return given(alpha)

    assert rows_on_last(sticks) <= 0.05 < rows_on_last(sticks - 1)


@pytest.mark.parametrize("prior", PRIORS)
def test_simulations_follow_the_partition_prior(prior):
    model, rng = PRIORS[prior](sb.Poisson()), np.random.default_rng(0)
    seats = [model.simulate(5, random_seed=rng).truth["assignments"] for _ in range(500)]
    assert_mean(features(np.array([seats])), exact_features(exact_joint(model, lambda rows: 1)))
    expected = np.log(tiny.partition_prior(model, np.array([0, 0, 1, 0, 1]), model.alpha))
    assert model.log_partition_prior([3, 2]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "component", [sb.Gaussian(), sb.Poisson(), sb.Categorical(), sb.Multinomial()], ids=repr
)
def test_a_simulation_is_data_that_the_model_accepts(component):
    model = sb.DPMixture(component)
    simulation = model.simulate((30, 3), random_seed=1)
    assert simulation.data.shape == (30, 3)
    assert set(model.resolve(simulation.data).component.dims) < set(simulation.truth)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: sb.DPMixture(sb.Gaussian), "with its brackets"),
        (lambda: sb.DPMixture(alpha=0), "alpha"),
        (lambda: sb.DPMixture(discount=1), "discount"),
        (lambda: sb.DPMixture(truncation=10**6), "past the limit"),
        (lambda: sb.DPMixture(discount=0.9).n_sticks(1000), "need more than"),
        (lambda: sb.FiniteMixture(0), "n_components"),
        (lambda: sb.FiniteMixture(10**9), "past the limit"),
        (lambda: sb.DPMixture().simulate((3, 10**6)), "at most 1,000 columns"),
        (lambda: sb.DPMixture(sb.Categorical()).simulate((3, 10, 10**11)), "memory"),
    ],
)
def test_impossible_settings_are_refused(declare, message):
    with pytest.raises(sb.InputError, match=message):
        declare()
