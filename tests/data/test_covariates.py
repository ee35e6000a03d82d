import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from stickbreak.data.covariates import Design, as_covariates, pair_with_covariates, parse_formula
from stickbreak.errors import InputError

TABLE = pd.DataFrame(
    {
        "age": [20.0, 35, 41, 58, 63, 70, 24, 47, 52],
        "site": list("abcabcabc"),
        "dose": [0, 1, 0, 1, 0, 1, 1, 0, 0],
    },
    index=[f"r{i}" for i in range(9)],
)
COUNTS = pd.DataFrame(np.arange(18).reshape(9, 2), TABLE.index, ["x", "y"])


def design(formula, table=TABLE):
    return Design.of(formula, as_covariates(table, formula))


def prior_covariance(formula, table):
    made = design(formula, table)
    standard = made.centred(table) @ made.basis
    return standard @ standard.T


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("age", ["age"]),
        (" ~ age+site ", ["age", "site[T.b]", "site[T.c]"]),
        ("C( dose )", ["dose[T.1]"]),
        ("age * dose + age", ["age", "dose", "age:dose"]),
        ("age:site", ["age:site[a]", "age:site[b]", "age:site[c]"]),
        ("C(dose) * age", ["dose[T.1]", "age", "dose[T.1]:age"]),
    ],
)
def test_coefficients_are_named_after_columns(formula, names):
    assert list(design(formula).names) == names


def test_design_holds_indicators_and_products():
    made = design("site * age")
    matrix = pd.DataFrame(made.centred(TABLE) + made.centre, TABLE.index, made.names)
    np.testing.assert_allclose(matrix["site[T.c]:age"], (TABLE.site == "c") * TABLE.age, atol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        *("", "~", "age +", "age site", "y ~ age", "age - 1", "0 + age", "age ** 2", "(age)"),
        *("np.log(age)", "I(age)", "{age}", "C(site, Sum)", "C(print(1))", "age; 1", "age | site"),
        *("__import__('os').getcwd()", "age\nsite", "`age", None, 3),
    ],
)
def test_anything_but_names_and_three_operators_is_refused(formula):
    with pytest.raises(InputError, match="formula"):
        parse_formula(formula)


def test_names_and_levels_that_look_like_code_stay_text(capsys):
    table = pd.DataFrame({"print('ran') x1": ["x0[T.1]", "{print(2)}", "x0[T.1]"]})
    assert design("`print('ran') x1`", table).names == ("print('ran') x1[T.{print(2)}]",)
    assert capsys.readouterr().out == ""


def test_a_formula_that_expands_without_bound_is_refused_at_once():
    with pytest.raises(InputError, match="more than 500 terms"):
        parse_formula("*".join(f"x{i}" for i in range(60)))


@pytest.mark.parametrize("formula", ["site", "age + site", "age * site", "site * dose"])
def test_prior_ignores_units_origin_and_reference_level(formula):
    changed = TABLE.assign(
        age=TABLE.age * 365 + 7e5,
        site=pd.Categorical(TABLE.site, ["c", "a", "b"]),
        dose=1 - TABLE.dose,
    )
    expected = prior_covariance(formula, TABLE)
    np.testing.assert_allclose(prior_covariance(formula, changed), expected, atol=1e-7)


def test_levels_are_exchangeable_however_unbalanced():
    table = pd.DataFrame({"site": list("abcaaaaaab")})
    covariance = prior_covariance("site", table)[:3, :3]
    differences = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
    np.testing.assert_allclose(differences[np.triu_indices(3, 1)], 3)


def test_rows_are_matched_by_label():
    counts, table = pair_with_covariates(COUNTS, TABLE.iloc[::-1], "age")
    assert table.index.equals(counts.rows)
    assert table["age"].tolist() == TABLE["age"].tolist()


def test_rows_without_labels_are_not_matched_to_a_shuffled_index():
    ordered = COUNTS.join(TABLE).reset_index(drop=True)
    shuffled = ordered.sort_values("age")
    counts, ages = shuffled[["x", "y"]], shuffled[["age"]]
    for pair in (
        (counts.to_numpy(), ages),
        (csr_array(counts.to_numpy()), ages),
        (counts, {"age": ages["age"].to_numpy()}),
    ):
        with pytest.raises(InputError, match="reset_index"):
            pair_with_covariates(*pair, "age")
    by_position = pair_with_covariates(counts.to_numpy(), ages.reset_index(drop=True), "age")[1]
    assert by_position["age"].tolist() == ages["age"].tolist()
    by_label = pair_with_covariates(ordered[["x", "y"]], ages, "age")[1]
    assert by_label["age"].tolist() == ordered["age"].tolist()


def test_one_table_may_hold_counts_and_covariates():
    counts, table = pair_with_covariates(COUNTS.join(TABLE[["dose"]]), None, "dose")
    assert (list(counts.categories), list(table)) == (["x", "y"], ["dose"])


@pytest.mark.parametrize(
    ("counts", "covariates", "message"),
    [
        (COUNTS, TABLE.drop("r3"), "'r3' of the counts is not in covariates"),
        (COUNTS.drop("r3"), TABLE, "'r3' of covariates is not in the counts"),
        (COUNTS, TABLE.reset_index(), "by label"),
        (COUNTS.to_numpy(), TABLE, "by label"),
        (COUNTS, pd.concat([TABLE, TABLE[:1]]), "repeat the row label 'r0'"),
        (COUNTS, TABLE.assign(age=TABLE.age.mask(TABLE.age == 41)), "'age' is missing.*'r2'"),
        (COUNTS, TABLE.assign(age=np.inf), "infinite"),
        (COUNTS, TABLE[["site"]], "no column 'age'"),
        (COUNTS.join(TABLE[["age"]]), TABLE, "'age' is also a column of the counts"),
        (COUNTS, None, "needs covariates="),
    ],
)
def test_a_mismatch_is_an_error(counts, covariates, message):
    with pytest.raises(InputError, match=message):
        pair_with_covariates(counts, covariates, "age")


@pytest.mark.parametrize(
    ("formula", "table", "message"),
    [
        ("age", TABLE.assign(age=3), "one value in every row"),
        ("site * C(dose)", TABLE[:5], "never occurs"),
        ("age", pd.DataFrame({"age": [*map(str, range(30)), "n/a"]}), "numbers stored as text"),
        ("C(age)", pd.DataFrame({"age": range(600)}), "the limit is 500"),
        ("day", pd.DataFrame({"day": pd.date_range("2020", periods=9)}), "dates"),
    ],
)
def test_a_design_that_cannot_be_meant_is_refused(formula, table, message):
    with pytest.raises(InputError, match=message):
        design(formula, table)


def test_new_rows_use_the_fitted_levels():
    made = design("age + site")
    np.testing.assert_allclose(made.centred(TABLE[5:6]), made.centred(TABLE)[5:6])
    with pytest.raises(InputError, match="'site' is 'z' in row 'r0'"):
        made.centred(TABLE.assign(site="z"))
    with pytest.raises(InputError, match="'age' must hold numbers"):
        made.centred(TABLE.assign(age="old"))
