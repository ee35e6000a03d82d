import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import sparse
from support.monte_carlo import assert_same_mean

import stickbreak as sb

Model = sb.HierarchicalDirichletMultinomial


def test_simulate_and_the_pymc_model_have_one_prior():
    model, covariates = Model("x", 2.0, 1.0, 0.5, 0.6), pd.DataFrame({"x": [0.0, 10, 50]})
    rng = np.random.default_rng(1)
    draws = [
        model.simulate(3, total=20, covariates=covariates, random_seed=rng) for _ in range(150)
    ]
    with model.to_pymc(draws[0].data):
        prior = pm.sample_prior_predictive(
            400, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    for name in ("proportions", "concentration", "coefficients"):
        assert_same_mean(
            np.square([[draw.truth[name] for draw in draws]]), prior["prior"][name] ** 2
        )
    tables = [[draw.data.counts.matrix.toarray() for draw in draws]]
    assert_same_mean(np.square(tables), prior["prior_predictive"]["counts"] ** 2)


def test_preparing_twice_changes_nothing_and_a_subset_keeps_the_design():
    model = Model("a * C(b)")
    data = model.simulate((12, 4), random_seed=1).data
    assert model.prepare(data) is data
    assert model.prepare(data.take([0, 1])).design is data.design
    assert Model("a").prepare(data).design.names == ("a",)
    assert Model().prepare(data) is data.counts


def test_a_large_sparse_table_is_never_made_dense():
    table = sparse.eye_array(3000, format="csr")
    graph = Model().to_pymc(table)
    assert [term.name for term in graph.potentials] == ["counts"]
    assert not graph.observed_RVs


@pytest.mark.parametrize(
    "settings",
    [{"formula": "log(x)"}, {"alpha": 0}, {"effect_sd": -1}, {"log_concentration_mean": np.nan}],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Model(**settings)


@pytest.mark.parametrize(
    ("data", "covariates", "message"),
    [
        ([[1, 2], [3, 4]], {"x": [0, 1]}, "need a formula"),
        ([[1], [2]], None, "one category"),
        ([[0.2, 0.8], [0.5, 0.5]], None, "row 0, column 0 is fractional"),
    ],
)
def test_bad_input_is_refused(data, covariates, message):
    with pytest.raises(ValueError, match=message):
        sb.fit(Model(), data, covariates=covariates)
