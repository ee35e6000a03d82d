import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import mixtures as tiny
from support.mixtures import CASES
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.components import operations as op
from stickbreak.components.base import Component
from stickbreak.components.normality import passes_for_gaussian

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["a", "b"])


def resolved(component, table):
    data = component.prepare(table)
    return component.resolve(data), data


def fit(table, component=sb.Gaussian(), **options):  # noqa: B008
    settings = {"random_seed": 1, "progressbar": False, "chains": 2} | options
    return sb.fit(sb.DPMixture(component), table, **settings)


@pytest.mark.parametrize("case", CASES)
def test_marginals_match_scipy(case):
    component, data = resolved(*CASES[case][:2])
    evidence, rows = CASES[case].evidence, (0, 1, 2, 3)
    assert component.log_marginal(data.take(list(rows))) == pytest.approx(np.log(evidence(rows)))
    alone = np.log([evidence((row,)) for row in range(5)])
    np.testing.assert_allclose(component.log_unoccupied(data, {})[0], alone, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_densities_averaged_over_the_prior_give_the_marginal(case):
    component, data = resolved(*CASES[case][:2])
    parameters = component.draw_prior(np.random.default_rng(1), 20_000, data, {})
    densities = np.exp(component.log_density(data, parameters))
    assert_mean(densities[None], [CASES[case].evidence((row,)) for row in range(5)])


def test_a_learned_eta_gives_each_draw_its_own_new_cluster():
    component, data = resolved(sb.Multinomial(), tiny.WORDS)
    etas = np.array([0.1, 3.0])
    expected = np.log([tiny.urn_evidence(row[None], etas) for row in tiny.WORDS]).T
    np.testing.assert_allclose(component.log_unoccupied(data, {"eta": etas}), expected, atol=1e-12)


def test_gaussian_gaps_are_integrated_out():
    table = np.where(np.random.default_rng(0).random((200, 3)) < 0.4, np.nan, tiny.POINTS[0])
    component, data = resolved(CASES["full"].component, table)
    found = component.log_density(data, {"mean": tiny.MEAN[None], "covariance": tiny.SCALE[None]})
    for x, value in zip(table, found[0], strict=True):
        seen = ~np.isnan(x)
        law = tiny.MEAN[seen], tiny.SCALE[np.ix_(seen, seen)]
        expected = stats.multivariate_normal.logpdf(x[seen], *law) if seen.any() else 0
        assert value == pytest.approx(expected, abs=1e-12)


def test_gaussian_rows_have_their_clusters_moments():
    component, data = resolved(*CASES["full"][:2])
    parameters = {"mean": tiny.MEAN[None], "covariance": tiny.SCALE[None]}
    rows = component.draw_rows(np.random.default_rng(1), parameters, np.zeros(20_000, int), data)
    gaps = rows - tiny.MEAN
    assert_mean([gaps], 0)
    assert_mean([gaps[:, :, None] * gaps[:, None]], tiny.SCALE)


@pytest.mark.parametrize("step", [1, 0.25, 1 / 3])
def test_a_rounding_step_is_found_in_any_unit(step):
    table = TABLE.assign(a=1e3 + 7.3 * step * np.round(TABLE["a"] / step))
    np.testing.assert_allclose(resolved(sb.Gaussian(), table)[0].rounding, [7.3 * step, 0])


def test_a_rounding_step_is_found_after_a_second_rounding_in_other_units():
    inches = np.random.default_rng(0).normal(67, 4, 3000).round()
    (step,) = resolved(sb.Gaussian(), (0.0254 * inches).round(2))[0].rounding
    assert step == pytest.approx(0.0254, rel=0.03)


@pytest.mark.parametrize(
    ("component", "table", "message"),
    [
        (sb.Gaussian(), TABLE.assign(c=3.0), "Column 'c' has the same value"),
        (sb.Gaussian(), TABLE.assign(c=np.nan), "Column 'c' is empty"),
        (sb.Gaussian(), TABLE.assign(c=TABLE["a"] - 2 * TABLE["b"]), "'c' is collinear with"),
        (sb.Gaussian(), TABLE[:1], "one row"),
        (sb.Gaussian(), [*TABLE["a"], 1e9], "row 60.*spread"),
        (sb.Gaussian(), [0, 1, np.inf], "infinite"),
        (sb.Gaussian(mean=0, scale=1), 1e36 * TABLE, "in the data's units"),
        (sb.Gaussian(dof=0.5), TABLE, "dof must be above 1"),
        (sb.Gaussian(mean=[0, 0, 0]), TABLE, "mean has 3 entries"),
        (sb.Poisson(), [1, 2.5], "2.5"),
        (sb.Poisson(), [1, -2], "-2"),
        (sb.Categorical(), pd.DataFrame({"q": [None, None], "r": ["y", "n"]}), "'q' has no"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(component, table, message):
    with pytest.raises(sb.InputError, match=message):
        fit(table, component)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: sb.Gaussian("tied"),
        lambda: sb.Gaussian(scale=[[1, 2], [2, 1]]),
        lambda: sb.Gaussian("diag", scale=[[2, 1], [1, 2]]),
        lambda: sb.Gaussian(mean_precision=0),
        lambda: sb.Gaussian(rounding=-1),
        lambda: sb.Poisson(shape=0),
        lambda: sb.Multinomial(eta=-1),
    ],
)
def test_impossible_settings_are_refused(declare):
    with pytest.raises(sb.InputError):
        declare()


AWKWARD = {
    "rounded": TABLE.round(),
    "repeated rows": pd.concat([TABLE] * 5, ignore_index=True),
    "heaped": TABLE.assign(a=TABLE["a"].where(TABLE.index % 3 > 0, 0.5)),
    "an outlier": pd.concat([TABLE, pd.DataFrame({"a": [1e4], "b": [0]})], ignore_index=True),
    "more columns than rows": pd.DataFrame(RNG.normal(size=(6, 12))),
    "an empty row": TABLE.mask((TABLE.index == 3)[:, None] & np.ones(2, bool)),
    "two rows": TABLE[:2],
}


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
@pytest.mark.parametrize("method", ["gibbs", "vi"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_give_no_nan_and_no_spike(name, method):
    table = AWKWARD[name]
    result = fit(table, method=method, draws=150)
    assert np.isfinite(result.summary()).all(axis=None)
    assert np.isfinite(result.score(table)).all()
    covariances = result.draws.values["covariance"][result.draws.values["weights"] > 0]
    spread = table.quantile(0.75) - table.quantile(0.25)
    assert (np.sqrt(np.linalg.diagonal(covariances)) > 0.02 * spread.to_numpy()).all()
    assert result.labels.nunique() <= 2 + len(table) // 20


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
@pytest.mark.parametrize("shape", [(30, 10), (100, 20), (20, 30)])
def test_few_rows_of_noise_are_one_cluster_and_two_groups_are_two(shape):
    noise, group = np.random.default_rng(1).normal(size=shape), np.arange(shape[0]) % 2
    assert fit(noise, draws=60, tune=60).labels.nunique() == 1
    noise[:, ::2] += 3 * group[:, None]
    labels = fit(noise, draws=60, tune=60).labels
    np.testing.assert_array_equal(labels == labels[1], group)


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
@pytest.mark.parametrize("method", ["gibbs", "vi"])
@pytest.mark.parametrize("correlation", [0.5, 0.9])
@pytest.mark.parametrize("shape", [(12, 1), (12, 12), (60, 10), (60, 30), (30, 50)])
def test_few_rows_of_one_correlated_gaussian_are_one_cluster(shape, correlation, method):
    rng = np.random.default_rng(0)
    table = rng.normal(size=shape) * np.sqrt(1 - correlation)
    table += rng.normal(size=(shape[0], 1)) * np.sqrt(correlation)
    length = {"draws": 60, "tune": 60} if method == "gibbs" else {"draws": 60}
    assert fit(table, method=method, **length).labels.nunique() == 1


@pytest.mark.parametrize(
    ("groups", "each", "d"), [(2, 3, 1), (3, 3, 1), (2, 4, 2), (5, 4, 2), (3, 4, 3)]
)
def test_a_few_rows_in_tight_groups_are_those_groups(groups, each, d):
    rng, group = np.random.default_rng(0), np.arange(groups).repeat(each)
    centres = np.column_stack([np.arange(groups), rng.normal(size=(groups, d - 1))])
    labels = fit(rng.normal(centres[group], 0.02)).labels.to_numpy()
    np.testing.assert_array_equal(labels[:, None] == labels, group[:, None] == group)


def test_gaps_do_not_make_one_gaussian_look_like_several():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(20, 120, 6)) + 3 * rng.normal(size=(20, 120, 1))
    tables[rng.random(tables.shape) < 0.1] = np.nan
    assert sum(map(passes_for_gaussian, tables / 3)) >= 17


@pytest.mark.parametrize("d", [1, 3, 4, 9])
@pytest.mark.parametrize("outlier", [0, 1e4])
def test_predictives_match_scipy_after_rows_come_and_go(d, outlier):
    """The rank-one updates, over several lanes, and the fresh start that a far row forces."""
    points = np.random.default_rng(0).normal(size=(12, d))
    points[3] += outlier
    component, data = resolved(sb.Gaussian("full", 0.5, 0.4, d + 1.5, 2.0), points)
    state, found = component.new_state(data, 1), np.empty((2, 1))
    moves = np.array([(row, 1) for row in range(11)] + [(3, -1), (7, -1)])
    _predict_after(state, moves, found)
    kept = np.delete(points[:11], [3, 7], axis=0)
    for log_density, (x, others) in zip(
        found, [(points[11], kept), (kept[0], kept[1:])], strict=True
    ):
        kappa, dof = 0.4 + len(others), 2.5 + len(others)
        mean = (0.4 * 0.5 + others.sum(axis=0)) / kappa
        scale = 2 * np.eye(d) + 0.4 * 0.25 + others.T @ others - kappa * np.outer(mean, mean)
        expected = stats.multivariate_t.logpdf(x, mean, scale * (kappa + 1) / (kappa * dof), dof)
        assert log_density[0] == pytest.approx(expected, abs=1e-6)


@numba.njit
def _predict_after(state, moves, out):
    slots = np.zeros(1, np.int64)
    op.refresh(state, slots[0])
    for row, weight in moves:
        op.shift_row(state, slots[0], row, float(weight))
    for place, (row, own) in enumerate([(11, -1), (0, 0)]):
        op.log_predictives(state, row, own, slots, out[place])


@pytest.mark.parametrize("method", ["gibbs", "vi"])
def test_a_single_row_fits_under_a_given_prior(method):
    result = fit(tiny.POINTS[:1], CASES["full"].component, method=method)
    expected = (tiny.PRECISION * tiny.MEAN + tiny.POINTS[0]) / (tiny.PRECISION + 1)
    assert_mean(result.idata["posterior"]["mean"][:, :, 0], expected)


def test_texts_and_lists_of_words_are_documents():
    texts = ["pear plum pear", "plum fig"]
    tokens = [text.split() for text in texts]
    for documents in (texts, iter(texts), pd.Series(texts), pd.DataFrame({"t": texts}), tokens):
        table = sb.Multinomial().prepare(documents).to_frame()
        assert table.to_dict("list") == {"fig": [0, 1], "pear": [2, 0], "plum": [1, 1]}
    with pytest.raises(sb.InputError, match="not a number"):
        sb.Multinomial().prepare(pd.DataFrame({"site": texts, "x": [1, 2], "y": [3, 4]}))


@pytest.mark.parametrize("labels", [["a", "b", "a"], pd.Series([1, 2, 1], dtype="category")])
def test_community_types_refuse_a_vector_of_labels(labels):
    with pytest.raises(sb.InputError, match="vector of labels"):
        sb.OverdispersedMultinomial().prepare(labels)


def test_without_conjugacy_a_new_cluster_has_no_default_density():
    class Unfinished(sb.Poisson):
        conjugate = False
        log_unoccupied = Component.log_unoccupied

    component, data = resolved(Unfinished(), [1, 2, 3])
    with pytest.raises(NotImplementedError, match="override log_unoccupied"):
        component.log_unoccupied(data, {})


@pytest.mark.parametrize("setting", [{"mean": TABLE.mean()}, {"scale": TABLE.cov()}])
def test_labelled_settings_are_not_read_by_position(setting):
    with pytest.raises(sb.InputError, match="to_numpy"):
        sb.Gaussian(**setting)
