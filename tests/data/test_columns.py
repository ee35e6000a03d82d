import numpy as np
import pandas as pd
import pytest

from stickbreak import datasets
from stickbreak.data.columns import find_columns, id_column, set_aside, text_column
from stickbreak.errors import InputError

BIRDS = datasets.penguins().dropna()
VOTES = datasets.florida().reset_index()


def test_ids_and_labels_are_not_measurements():
    table = BIRDS.assign(
        birdId=np.arange(len(BIRDS))[::-1] * 7,
        counter=np.arange(len(BIRDS)),
        variety=pd.factorize(BIRDS["species"])[0],
        scale=1.5,
        notes=np.nan,
    )
    kept = table.columns.drop(list(set_aside(table, "measurements")))
    assert list(kept) == list(BIRDS.filter(regex="_mm$|_g$"))
    assert "year" not in set_aside(table, "measurements", keep=["year"])


@pytest.mark.parametrize(("name", "extra"), [("turnout", 0), ("Total", 12)])
def test_a_total_is_known_by_its_sums_or_its_name(name, extra):
    table = VOTES.assign(**{name: VOTES.sum(axis=1, numeric_only=True) + extra})
    assert set_aside(table, "counts") == {"county": "not numbers", name: "a total"}


@pytest.mark.parametrize("kind", ["counts", "measurements"])
def test_a_subtotal_is_known_beside_other_numbers(kind):
    table = VOTES[["Gore", "Bush"]].assign(**{"Total votes": VOTES["Gore"] + VOTES["Bush"]})
    table["total_area"] = VOTES["Nader"] * 1000
    assert set_aside(table, kind) == {"Total votes": "a total"}


def test_shuffled_row_numbers_are_not_data():
    table = VOTES.assign(key=np.random.default_rng(0).permutation(len(VOTES)))
    assert set_aside(table, "counts")["key"] == "row numbers"


@pytest.mark.parametrize("names", ["yes no", "case control", "treatment placebo", "total other"])
def test_ordinary_category_names_are_counts(names):
    assert not set_aside(pd.DataFrame([[12, 30], [25, 9]], columns=names.split()), "counts")


def test_columns_of_zeros_are_not_totals():
    assert not set_aside(pd.DataFrame(np.zeros((6, 3))), "counts")


def test_a_label_among_answers_is_set_aside():
    votes = np.random.default_rng(0).choice(["y", "n"], (30, 6))
    table = pd.DataFrame(votes).assign(party=["left", "right"] * 15)
    assert list(set_aside(table, "answers")) == ["party"]


@pytest.mark.parametrize(
    "cells", [["1.5", "about 2", "3"], [1.5, "about 2", 3.5], ["1 mm", "2 mm", "3 mm"]]
)
def test_a_spoiled_column_of_numbers_is_an_error_and_not_a_label(cells):
    with pytest.raises(InputError, match=r"'(about 2|1 mm)' at row \d, column 'size'"):
        set_aside(pd.DataFrame({"size": cells, "mass": [1.5, 2, 7]}), "measurements")


def test_ids_and_documents_are_found():
    posts = pd.DataFrame({"post": ["a b c d e f g", "h i j k l m n"], "key": ["007", "008"]})
    assert (text_column(posts), id_column(posts)) == ("post", "key")
    assert id_column(BIRDS) is None
    with pytest.raises(InputError, match="--text"):
        text_column(posts.assign(reply=posts["post"]))


def test_names_forgive_case_and_spaces():
    assert find_columns(BIRDS, ["Body mass g"]) == ["body_mass_g"]
    with pytest.raises(InputError, match=r"no column 'mass'.*'body_mass_g'"):
        find_columns(BIRDS, ["mass"])
