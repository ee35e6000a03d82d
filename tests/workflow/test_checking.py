import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stickbreak as sb

COUNTS = {"red": 9, "green": 3, "blue": 38}
FLAT = sb.DirichletMultinomial(1)
ROWS = np.array([-2.1, -1.4, -0.2, 1.1, 1.9, 2.6])
GAUSSIAN = sb.Gaussian(mean=0, mean_precision=0.2, dof=4, scale=2)
DOCUMENTS = [["pear", "fig", "apple"], ["plum", "apple"], ["plum", "pear", "plum"]]


def dirichlet(alpha, size=(4, 1000), seed=0):
    return np.random.default_rng(seed).dirichlet(alpha, size)


def failure(*arguments, **options):
    with pytest.warns(sb.CheckWarning):
        check = sb.check(*arguments, **options)
    assert check.status == "failed"
    return " ".join(finding.message for finding in check.findings)


def exact_values(model, data):
    return dict(sb.fit(model, data, method="exact", random_seed=1).draws.values)


def test_right_draws_pass_in_every_form():
    p = dirichlet([10, 4, 39])
    labelled = xr.DataArray(p, {"colour": list(COUNTS)}, ("chain", "draw", "colour"))
    shuffled = labelled.isel(colour=[2, 0, 1]).transpose("colour", "draw", "chain")
    forms = [
        p,
        p[0],
        p[0].tolist(),
        p.astype(np.float32),
        p.round(6),
        {"log_p": np.log(p)},
        pd.DataFrame(p[0], columns=list(COUNTS)).iloc[:, ::-1],
        xr.DataTree.from_dict({"posterior": shuffled.to_dataset(name="p")}),
        labelled.stack(sample=("chain", "draw")),
        labelled.assign_coords(colour=[1, 2, 3]),
        sb.fit(FLAT, COUNTS, random_seed=1),
    ]
    assert [sb.check(form, FLAT, COUNTS).status for form in forms] == ["ok"] * len(forms)
    assert sb.check({"theta": p, "p": p[..., ::-1]}, FLAT, COUNTS, var_names={"p": "theta"}).ok


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("counts", [[5, 0, 0, 2, 0], [0, 0, 0], [7, 0]])
def test_zeros_from_underflow_pass_but_a_wrong_tiny_alpha_does_not(counts, dtype):
    model = sb.DirichletMultinomial(0.001)
    p = dirichlet(np.add(counts, 0.001)).astype(dtype)
    assert (p == 0).any()
    assert sb.check(p, model, counts).ok
    assert sb.check(np.maximum(p, np.finfo(dtype).tiny), model, counts).ok
    assert "do not match" in failure(dirichlet(np.add(counts, 0.01)).astype(dtype), model, counts)


def test_a_sampler_that_stops_where_floats_end_is_caught():
    log_p = sb.processes.draw_dirichlet([52.001, 0.001, 0.001], 4000, log=True, random_seed=1)
    p = np.exp(log_p[(log_p > -745).all(axis=1)])
    assert "do not match" in failure(p, sb.DirichletMultinomial(0.001), [52, 0, 0])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mean", np.nan, "draw 7 of chain 1, mean is infinite or not a number"),
        ("covariance", -1, "not positive definite"),
        ("weights", 2, "weights sums to more than 1"),
    ],
)
def test_impossible_parameters_fail(name, value, message):
    draws = {name: np.full((2, 50, 2), 0.5) for name in ("weights", "mean", "covariance")}
    draws[name][1, 7, 0] = value
    assert message in failure(draws, sb.FiniteMixture(2, GAUSSIAN), ROWS)


def test_wrong_draws_fail_and_say_why():
    p = dirichlet([10, 4, 39])
    assert "do not match" in failure(dirichlet([9, 3, 38]), FLAT, COUNTS)
    assert "does not sum to 1" in failure(2 * p, FLAT, COUNTS)
    assert "not a number" in failure(np.where(p < 0.01, np.nan, p), FLAT, COUNTS)
    never = np.insert(dirichlet([10, 39]), 1, 0, axis=-1)
    assert "do not match" in failure(never, FLAT, [9, 0, 38])


def test_plain_pymc_is_caught_at_a_tiny_alpha():
    import pymc as pm

    counts = np.array([12, 7, 1, *[0] * 17])
    with pm.Model():
        pm.Multinomial("n", 20, pm.Dirichlet("shares", np.full(20, 0.001)), observed=counts)
        idata = pm.sample(1000, chains=4, cores=1, random_seed=1, progressbar=False)
    found = failure(idata, sb.DirichletMultinomial(0.001), counts, var_names={"p": "shares"})
    assert "do not match" in found
    assert "diverged" in found


@pytest.mark.parametrize(
    ("draws", "options", "message"),
    [
        ({"theta": np.ones((4, 9, 3))}, {}, "var_names"),
        ({"theta": np.ones((4, 9, 3))}, {"var_names": {"theta": "p"}}, "must map"),
        ({"theta": np.ones((4, 9, 3))}, {"var_names": {"p": "beta"}}, "no 'beta'"),
        (np.ones((4, 9, 2)), {}, r"\(chain, draw, 3\)"),
        (np.ones((0, 3)), {}, "no draws"),
        (pd.DataFrame(np.ones((9, 3)), columns=["red", "green", "pink"]), {}, "'pink'"),
        ("draws.nc", {}, "not str"),
    ],
)
def test_draws_that_cannot_be_read_are_refused(draws, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.check(draws, FLAT, COUNTS, **options)


def test_a_mixture_is_checked_by_its_assignments_however_they_are_numbered():
    model = sb.DPMixture(GAUSSIAN, alpha=1.0)
    labels = exact_values(model, ROWS)["assignments"]
    assert "enumeration" in repr(check := sb.check(10 - labels, model, ROWS))
    assert check.ok
    assert "do not match" in failure(labels, sb.DPMixture(GAUSSIAN, alpha=1.5), ROWS)
    assert "do not match" in failure(np.tile([0, 0, 0, 1, 1, 1], (4, 500, 1)), model, ROWS)


def test_a_mixture_is_checked_by_its_parameters_alone():
    # Importance resampling from the prior shares no code with the enumeration.
    rng, shape = np.random.default_rng(0), (400_000, 2)
    weights, variance = rng.dirichlet([1, 1], shape[0]), 2 / rng.chisquare(4, shape)
    mean, rows = rng.normal(0, np.sqrt(variance / 0.2)), ROWS[[0, 2, 4]]
    terms = weights * np.exp(-((rows[:, None, None] - mean) ** 2) / (2 * variance)) / variance**0.5
    likelihood = terms.sum(axis=-1).prod(axis=0)
    kept = rng.choice(shape[0], 2000, p=likelihood / likelihood.sum())
    draws = {"w": weights[kept], "mean": mean[kept], "variance": variance[kept]}
    names = {"weights": "w", "covariance": "variance"}
    model = sb.FiniteMixture(2, GAUSSIAN, alpha=2.0)
    assert sb.check(draws, model, rows, var_names=names).ok
    draws["variance"] = draws["variance"] ** 0.5
    assert "covariance" in failure(draws, model, rows, var_names=names)


def test_our_own_mixture_fit_and_its_idata_pass():
    model = sb.DPMixture(GAUSSIAN)
    fit = sb.fit(model, ROWS, method="exact", random_seed=1)
    assert sb.check(fit, model, ROWS).ok
    assert list(sb.check(fit.idata, model, ROWS).tables["exact"].index) == ["alpha", "n_clusters"]
    shifted = fit.draws.values | {"assignments": fit.draws.values["assignments"] + 1}
    with pytest.raises(sb.InputError, match="Subtract 1"):
        sb.check(shifted, model, ROWS)


def test_topics_are_checked_by_parameters_or_by_tokens_in_reading_order():
    model = sb.LDA(2, alpha=0.5, eta=0.2)
    idata = sb.fit(model, DOCUMENTS, method="exact", random_seed=1).idata
    assert sb.check(idata, model, DOCUMENTS).ok
    assert "do not match" in failure(idata, sb.LDA(2, alpha=0.5, eta=0.4), DOCUMENTS)
    theta, phi = idata["posterior"]["theta"], idata["posterior"]["phi"]
    odds = np.stack(
        [
            theta[:, :, d] * phi.sel(word=word)
            for d, words in enumerate(DOCUMENTS)
            for word in words
        ],
        axis=2,
    )
    topics = np.random.default_rng(0).random(odds.shape[:3]) * odds.sum(axis=-1) > odds[..., 0]
    assert sb.check(topics, model, iter(DOCUMENTS)).ok
    assert "do not match" in failure(topics[..., ::-1], model, DOCUMENTS)


def test_without_an_exact_answer_only_convergence_is_checked():
    rng, table = np.random.default_rng(0), [[3, 4, 5], [9, 0, 1]]
    model = sb.HierarchicalDirichletMultinomial()
    draws = {"proportions": dirichlet([5, 5, 5]), "concentration": rng.gamma(9, size=(4, 1000))}
    check = sb.check(draws, model, table)
    assert check.ok
    assert "Only convergence" in repr(check)
    draws["concentration"][0] += 20
    with pytest.warns(sb.CheckWarning, match="concentration"):
        sb.check(draws, model, table)
    assert "never move" in failure({"concentration": np.full((4, 100), 2.5)}, model, table)
    labels = rng.integers(4, size=(4, 500, 30))
    many = sb.check(labels, sb.DPMixture(GAUSSIAN), rng.normal(size=30))
    assert "at most 12 rows" in many.findings[0].message
