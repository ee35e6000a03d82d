import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, sparse, special, stats
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.processes.dirichlet_block import log_dirichlet, log_multinomial

COLOURS = {"red": 100, "green": 300, "blue": 200}
SPARSE = [10, 3] + [0] * 18
TABLE = pd.DataFrame([[5, 1, 2], [0, 0, 0], [3, 4, 1], [6, 2, 2]], list("wxyz"), list("abc"))


def fit(alpha, data, method="exact", **options):
    return sb.fit(sb.DirichletMultinomial(alpha), data, method=method, random_seed=1, **options)


def draws(result, name="p"):
    return result.idata.posterior[name].to_numpy()


@pytest.mark.parametrize("method", ["exact", "nuts"])
@pytest.mark.parametrize(
    ("alpha", "data", "posterior", "means"),
    [
        ([3, 2, 2], COLOURS, [103, 302, 202], [0.16969, 0.49753, 0.33278]),
        (1, ["A"] * 9 + ["B"] * 3 + ["C"] * 38, [10, 4, 39], [0.18868, 0.07547, 0.73585]),
    ],
)
def test_worked_examples(alpha, data, posterior, means, method):
    result, exact = fit(alpha, data, method), stats.dirichlet(posterior)
    assert result.exact_posterior.tolist() == posterior
    assert exact.mean() == pytest.approx(means, abs=5e-6)
    assert_mean(draws(result), exact.mean())
    assert_mean((draws(result) - exact.mean()) ** 2, exact.var())
    assert result.check().ok
    assert repr(result).startswith("OK")


@pytest.mark.parametrize("counts", [SPARSE, [0] * 20])
@pytest.mark.parametrize("alpha", [0.001, 0.1, 10_000])
def test_nuts_is_right_at_any_alpha_with_unseen_categories(alpha, counts):
    result, posterior = fit(alpha, counts, "nuts"), alpha + np.array(counts)
    assert not result.idata.sample_stats["diverging"].any()
    assert az.ess(result.idata, var_names="log_p")["log_p"].min() >= 1000
    assert_mean(
        draws(result, "log_p"), special.digamma(posterior) - special.digamma(posterior.sum())
    )
    assert result.check().ok


def test_one_seed_gives_one_nuts_result_whatever_ran_before_and_on_any_cores():
    first = fit(1, COLOURS, "nuts", cores=1)
    fit(0.01, [1, 0, 9], "nuts")
    assert np.array_equal(draws(first), draws(fit(1, COLOURS, "nuts", cores=2)))


def test_advi_is_labelled_approximate_sized_and_indifferent_to_order():
    forward = fit(1, COLOURS, "advi")
    backward = fit(1, dict(reversed(COLOURS.items())), "advi")
    check = forward.check()
    assert (check.status, check.ok) == ("approximate", False)
    assert "times as wide" in repr(check)
    for result in (forward, backward):
        table = result.summary().loc[list(COLOURS)]
        exact = stats.dirichlet([101, 301, 201])
        assert np.all(np.abs(table["mean"] - exact.mean()) < 0.15 * np.sqrt(exact.var()))
        assert table["sd"].to_numpy() == pytest.approx(np.sqrt(exact.var()), rel=0.1)


def test_a_run_that_diverges_says_so_first_and_warns():
    with pytest.warns(sb.CheckWarning, match="diverged"):
        result = fit(0.001, SPARSE, "nuts", nuts={"target_accept": 0.01}, draws=200)
    assert repr(result).startswith("FAILED")
    assert "diverged" in result.verdict.findings[0].message


def test_a_mapping_is_aligned_by_name_and_declares_unseen_categories():
    result = fit({"blue": 2, "pink": 5, "red": 3, "green": 1}, COLOURS)
    assert result.exact_posterior.to_dict() == {"red": 103, "green": 301, "blue": 202, "pink": 5}
    assert result.model.prepare(result.data).categories.equals(result.data.categories)


@pytest.mark.parametrize("table", [TABLE, TABLE.to_numpy(), sparse.csr_matrix(TABLE)])
def test_rows_of_a_table_are_pooled(table):
    assert fit(1, table).exact_posterior.tolist() == [15, 8, 6]


def test_marginal_likelihood_of_two_rows_matches_quadrature():
    def joint(p):
        return stats.beta.pdf(p, 2, 3) * stats.binom.pmf(7, 10, p) * stats.binom.pmf(1, 5, p)

    found = sb.DirichletMultinomial([2, 3]).log_marginal_likelihood([[7, 3], [1, 4]])
    assert found == pytest.approx(np.log(integrate.quad(joint, 0, 1)[0]))


def test_two_categories_predict_as_a_beta_binomial_and_one_trial_as_a_bernoulli():
    result = fit([2, 3], {"heads": 7, "tails": 3})
    new = pd.DataFrame({"tails": [2, 0, 0], "heads": [4, 1, 0]})
    assert result.score(new).tolist() == pytest.approx(
        [stats.betabinom.logpmf(4, 6, 9, 6), np.log(9 / 15), 0]
    )
    assert result.predict(new).to_numpy() == pytest.approx(np.tile([0.6, 0.4], (3, 1)))


def test_arviz_takes_the_fit_and_loo_matches_the_closed_form():
    result = fit(1, TABLE.drop("x"))
    result.add_log_likelihood()
    idata = result.add_posterior_predictive()
    rows = TABLE.drop("x").to_numpy()
    exact = sum(stats.dirichlet_multinomial.logpmf(r, 1 + rows.sum(0) - r, r.sum()) for r in rows)
    assert az.loo(idata).elpd == pytest.approx(exact, abs=0.15)
    assert (idata.posterior_predictive["counts"].sum("category") == rows.sum(axis=1)).all()
    assert "p[a]" in az.summary(idata).index
    az.plot_trace_dist(idata)
    az.plot_ppc_rootogram(idata, coords={"category": "a"})
    az.plot_ppc_interval(fit(1, COLOURS).add_posterior_predictive())


def test_a_row_of_zeros_is_kept_with_log_likelihood_zero():
    assert (fit(1, TABLE).log_likelihood().sel(row="x") == 0).all()


@pytest.mark.parametrize("n_categories", [1, 58, 5000])
def test_plots_and_summaries_are_bounded(n_categories):
    counts = np.random.default_rng(0).poisson(3, n_categories)
    result = fit(0.5, counts, draws=250)
    assert len(result.plot().axes[0].get_yticks()) == min(n_categories, 20)
    assert len(result.summary()) == min(n_categories, 50)


def test_labels_stay_text():
    result = fit(1, {r"$\nonsense$": 3, "<b>x</b>": 4})
    result.plot().canvas.draw()
    assert "<b>x" not in result._repr_html_()


def test_simulated_data_can_be_fitted():
    model = sb.DirichletMultinomial({"a": 1, "b": 2})
    data, truth = model.simulate(100_000, random_seed=3)
    table = sb.fit(model, data, random_seed=1).summary()
    assert np.all(np.abs(table["mean"] - truth["p"]) < 4.5 * table["sd"])


@pytest.mark.parametrize(
    ("alpha", "message"),
    [
        (0, "alpha must be a positive"),
        ([1, -1, 1], r"alpha\[1\]"),
        (np.nan, "finite"),
        (1e-300, "between"),
        ([1, 1], "2 entries, but the data has 3"),
        ({"red": 1, "green": 1}, "no pseudo-count for 'blue'"),
    ],
)
def test_a_bad_alpha_is_named(alpha, message):
    with pytest.raises(ValueError, match=message):
        fit(alpha, COLOURS)


def test_the_block_has_the_dirichlet_density_and_draws_from_it():
    alpha, p = np.array([0.5, 2.0, 3.0]), np.array([0.2, 0.3, 0.5])
    with pm.Model():
        log_p = log_dirichlet("log_p", alpha, counts=[40, 0, 7])
    assert pm.logp(log_p, np.log(p)).eval() == pytest.approx(stats.dirichlet.logpdf(p, alpha))
    assert_mean(np.exp(pm.draw(log_p, 4000, random_seed=1))[None], alpha / alpha.sum())


def test_a_wrong_guide_does_not_change_the_block_even_when_alpha_is_random():
    with pm.Model():
        scale = pm.Gamma("scale", 8, 2)
        log_dirichlet("log_p", scale * np.array([0.2, 0.3, 0.5]), counts=[3, 0, 1])
        idata = pm.sample(2000, chains=2, random_seed=1, target_accept=0.95, quiet=True)
    assert_mean(idata.posterior["scale"], 4)
    assert_mean(np.exp(idata.posterior["log_p"]), [0.2, 0.3, 0.5])


def test_a_probability_of_zero_with_a_count_of_zero_is_harmless():
    with pm.Model() as model:
        log_p = pm.Flat("log_p", shape=3)
        log_multinomial("counts", 3, log_p, observed=[2, 1, 0])
    point = {"log_p": np.array([np.log(0.5), np.log(0.5), -np.inf])}
    assert model.compile_logp()(point) == pytest.approx(np.log(3 / 8))
    assert model.compile_dlogp()(point).tolist() == [2, 1, 0]


def test_pymc_predicts_from_our_draws():
    result = fit([3, 2, 2], COLOURS)
    model = result.model.to_pymc(COLOURS)
    idata = pm.sample_posterior_predictive(result.idata, model, random_seed=1, progressbar=False)
    assert_mean(idata.posterior_predictive["counts"], 600 * np.array([103, 302, 202]) / 607)


def test_loo_takes_a_row_of_zeros_and_the_log_likelihood_comes_in_parts():
    fit = sb.fit(sb.DirichletMultinomial(), [[3, 1], [0, 0], [2, 2], [1, 2]], random_seed=1)
    whole = fit.log_likelihood()
    assert (whole.sel(row=1) == 0).all()
    assert fit.log_likelihood(rows=slice(2, 4)).identical(whole.sel(row=[2, 3]))
    loo = az.loo(fit.add_log_likelihood())
    assert loo.elpd_i[1] == pytest.approx(0, abs=1e-10)
    assert loo.pareto_k[1] < 0.5
    with pytest.raises(ValueError, match="positions below 4"):
        fit.log_likelihood(rows=[4])
