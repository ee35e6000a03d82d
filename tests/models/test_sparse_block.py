import numpy as np
import pymc as pm
import pytest
from scipy import sparse, stats
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.models.sparse_block import sparse_dirichlet_multinomial

TABLE = np.array([[5, 0, 40], [0, 0, 0], [5, 1, 900], [2, 1, 40], [5, 0, 3]])
GROUPS = np.array([0, 1, 0, 1, 1])


def density(block):
    with pm.Model() as model:
        block(pm.Flat("log_alpha", shape=(2, 3)))
    return model.compile_fn([model.logp(), model.dlogp()], mode="FAST_COMPILE")


@pytest.mark.parametrize("predictive", [True, False])
def test_density_and_gradient_match_pymc_and_tend_to_the_multinomial(predictive):
    ours = density(
        lambda x: sparse_dirichlet_multinomial(
            "y", x, sparse.csr_matrix(TABLE), groups=GROUPS, predictive=predictive
        )
    )
    theirs = density(
        lambda x: pm.DirichletMultinomial("y", TABLE.sum(1), pm.math.exp(x)[GROUPS], observed=TABLE)
    )
    shares = np.array([[0.1, 0.2, 0.7], [0.5, 0.1, 0.4]])
    for total in (1e-6, 3.0, 2e4):
        point = {"log_alpha": np.log(total * shares)}
        for found, expected in zip(ours(point), theirs(point), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)
    value, gradient = ours({"log_alpha": np.log(1e17 * shares)})
    rows = [0, 2, 3, 4]
    limit = stats.multinomial.logpmf(TABLE[rows], TABLE[rows].sum(1), shares[GROUPS[rows]]).sum()
    totals = np.array([TABLE[g == GROUPS].sum(axis=0) for g in (0, 1)])
    np.testing.assert_allclose(value, limit, rtol=1e-10)
    np.testing.assert_allclose(gradient, (totals - totals.sum(1)[:, None] * shares).ravel(), 1e-7)


def test_any_other_table_gets_its_own_density():
    alpha, other = np.array([1.0, 2.0, 5.0]), TABLE[:, ::-1].copy()
    other[4, 0] += 1
    with pm.Model():
        counts = sparse_dirichlet_multinomial("y", np.log(alpha), TABLE)
    found = pm.logp(counts, other).eval(mode="FAST_COMPILE")
    expected = stats.dirichlet_multinomial.logpmf(other[2], alpha, 906)
    np.testing.assert_allclose(found[[1, 2, 4]], [0, expected, -np.inf])


def test_predictive_sampling_and_the_log_likelihood_by_row():
    alpha = np.array([1.0, 2.0, 5.0])
    with pm.Model(coords={"row": range(5), "category": list("abc")}):
        log_alpha = pm.Normal("log_alpha", np.log(alpha), 1e-6)
        sparse_dirichlet_multinomial("y", log_alpha, TABLE, dims=("row", "category"))
        options = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
        idata = pm.sample_prior_predictive(500, random_seed=1, **options)
        idata["posterior"] = idata["prior"].to_dataset().isel(draw=slice(5))
        again = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False, **options)
        pm.compute_log_likelihood(idata, progressbar=False, **options)
    drawn, law = idata["prior_predictive"]["y"].to_numpy(), stats.dirichlet_multinomial(alpha, 45)
    assert_mean(drawn[:, :, 0], law.mean())
    assert_mean((drawn[:, :, 0] - law.mean()) ** 2, law.var())
    assert (again["posterior_predictive"]["y"].sum("category") == TABLE.sum(axis=1)).all()
    by_row = idata["log_likelihood"]["y"]
    assert by_row.dims == ("chain", "draw", "row")
    np.testing.assert_allclose(by_row[0, 0, :2], [law.logpmf(TABLE[0]), 0], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "groups", "message"),
    [(4, None, "3 categories"), ((2, 3), None, "Pass groups"), ((2, 3), GROUPS + 1, "from 0 to 1")],
)
def test_shapes_that_do_not_fit_are_refused(shape, groups, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        sparse_dirichlet_multinomial("y", pm.Normal("x", shape=shape), TABLE, groups=groups)


def test_the_blocks_are_public():
    assert sb.blocks.sparse_dirichlet_multinomial is sparse_dirichlet_multinomial
