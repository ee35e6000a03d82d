import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stickbreak.data.cells import select_columns
from stickbreak.data.counts import Counts, as_counts
from stickbreak.errors import InputError
from stickbreak.models.dirichlet_multinomial import DirichletMultinomial

TABLE = pd.DataFrame({"a": [1, 0, 4], "b": [2, 0, 0], "c": [3, 0, 5]}, index=["x", "y", "z"])


@pytest.mark.parametrize(
    "data",
    [
        {"a": 1, "b": 2, "c": 3},
        pd.Series([1.0, 2.0, 3.0], index=list("abc")),
        list("cbcabc"),
        iter("cbcabc"),
        np.array(list("cbcabc")),
        pd.Categorical(list("cbcabc")),
        pd.DataFrame({"letter": list("cbcabc")}),
    ],
)
def test_one_row_in_every_form(data):
    assert as_counts(data).to_frame().to_dict("records") == [{"a": 1, "b": 2, "c": 3}]


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        TABLE.astype("Int64"),
        TABLE.astype(object),
        TABLE.astype(pd.SparseDtype("int64", 0)),
        TABLE.to_dict("list"),
        TABLE.to_numpy(np.float32),
        TABLE.to_numpy().tolist(),
        sparse.csc_matrix(TABLE.to_numpy()),
    ],
)
def test_tables_become_canonical_and_keep_a_row_of_zeros(data):
    matrix = as_counts(data).matrix
    np.testing.assert_array_equal(matrix.toarray(), TABLE)
    assert (matrix.dtype, matrix.nnz, matrix.has_canonical_format) == (np.int64, 5, True)


def test_integers_are_counts_and_categoricals_keep_unseen_categories():
    assert as_counts([3, 3, 1]).matrix.toarray().tolist() == [[3, 3, 1]]
    rolls = as_counts(pd.Categorical([3, 3, 1], categories=[3, 2, 1]))
    assert rolls.to_frame().to_dict("records") == [{3: 2, 2: 0, 1: 1}]


def test_other_layouts_give_the_same_table():
    wide = TABLE.assign(group=["u", "v", "u"]).reset_index(names="sample")
    long = wide.melt("sample", list("abc"), "taxon", "reads")
    observations = long.loc[long.index.repeat(long["reads"])]
    for counts, rows in [
        (Counts.from_table(wide, id="sample", exclude="group"), "xyz"),
        (Counts.from_table(TABLE.T, transpose=True), "xyz"),
        (Counts.from_long(long, row="sample", category="taxon", count="reads"), "xyz"),
        (Counts.from_long(observations, row="sample", category="taxon"), "xz"),
    ]:
        pd.testing.assert_frame_equal(counts.to_frame(), TABLE.loc[list(rows)], check_names=False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": 1, "b": -2}, "at 'b' is negative"),
        ([1, 2.5], "position 1 is fractional"),
        ([1, None], "position 1 is missing"),
        ([1, "two"], "'two' at position 1 is not a number"),
        ([1, np.inf], "infinite"),
        (TABLE / 10, "row 'x', column 'a' is fractional .0.1.*proportions"),
        (TABLE.assign(group="u"), "column 'group'.*from_table"),
        (TABLE.assign(Total=TABLE.sum(axis=1)), "category 'Total' is the sum"),
        (pd.concat([TABLE, TABLE.sum().to_frame("All").T]), "row 'All' is the sum"),
        (TABLE.set_axis(list("aab"), axis=1), "repeat: 'a'"),
        (["a", None], "row 1 is missing"),
        ([[1, 2], [3]], "row 1 has 1"),
        ([2**53, 1], "2\\^53"),
        ([], "empty"),
        ({}, "empty"),
        (TABLE[[]], "no columns"),
        (sparse.csr_array((0, 3)), "no rows"),
        (sparse.csr_array(([1], [7], [0, 1]), shape=(1, 3)), "malformed"),
        (np.ones((2, 2, 2)), "3 dimensions"),
        ("counts.csv", "read_table"),
        (7, "not int"),
    ],
)
def test_bad_counts_are_refused_with_cause_and_place(data, message):
    with pytest.raises(InputError, match=message):
        as_counts(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sparse.coo_array((5, 10**11)), "past the limit"),
        (sparse.coo_array((10**13, 2)), "GB of memory"),
        (np.broadcast_to(1, (10**13, 2)), "GB of memory"),
    ],
    ids=["wide", "tall", "view"],
)
def test_an_absurd_size_is_refused_before_any_copy(data, message):
    with pytest.raises(InputError, match=message):
        as_counts(data)


def test_repeated_narrow_cells_do_not_overflow():
    repeated = sparse.coo_array((np.full(3, 200, np.uint8), ([0, 0, 0], [1, 1, 1])))
    assert as_counts(repeated).matrix.toarray().tolist() == [[0, 600]]


def test_align_matches_names_and_refuses_unknown_ones():
    known = pd.Index(list("cab"))
    assert as_counts({"a": 1, "c": 3, "z": 0}).align(known).matrix.toarray().tolist() == [[3, 1, 0]]
    assert as_counts([1, 2, 3]).align(known).to_frame()["c"].item() == 1
    with pytest.raises(InputError, match="Unknown categories: 'z'"):
        as_counts({"z": 1}).align(known)
    with pytest.raises(InputError, match="2 unnamed categories"):
        as_counts([1, 2]).align(known)


def test_take_keeps_labels():
    pd.testing.assert_frame_equal(as_counts(TABLE).take([2, 0]).to_frame(), TABLE.iloc[[2, 0]])


def test_numbered_categories_in_another_order_are_never_matched_by_position():
    known, counts = pd.Index([2, 0, 1]), pd.Series({0: 5, 1: 3, 2: 9})
    with pytest.raises(InputError, match="labels or positions"):
        as_counts(counts).align(known)
    with pytest.raises(InputError, match="labels or positions"):
        select_columns(counts.to_frame().T, known)
    for clear in (counts.to_dict(), counts.loc[known]):
        assert as_counts(clear).align(known).matrix.toarray().tolist() == [[9, 5, 3]]
    assert DirichletMultinomial(counts).prior({2: 1, 0: 1, 1: 1}).tolist() == [9, 5, 3]


def test_a_column_of_counts_is_not_taken_for_one_category():
    table = pd.Series(list("aab")).value_counts().to_frame()
    with pytest.raises(InputError, match=r"table\['count'\]"):
        DirichletMultinomial().posterior(table)
    assert DirichletMultinomial().posterior(table["count"]).to_dict() == {"a": 3, "b": 2}
