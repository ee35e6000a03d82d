import numpy as np
import pandas as pd
import pytest

from stickbreak.data.answers import as_answers
from stickbreak.errors import InputError

SURVEY = pd.DataFrame({"vote": [1, None, 0], "region": ["NA", "EU", None], "ok": [True] * 3})


def test_answers_are_coded_in_sorted_order_with_gaps():
    answers = as_answers(SURVEY)
    assert answers.codes.tolist() == [[1, 1, 0], [-1, 0, 0], [0, -1, 0]]
    assert [list(levels) for levels in answers.levels] == [[0, 1], ["EU", "NA"], [True]]


def test_new_rows_take_the_fitted_codes():
    fitted = as_answers(SURVEY)
    new = SURVEY.iloc[[1, 0], ::-1].assign(name=["p", "q"])
    for answers in (
        as_answers(new, fitted.columns, fitted.levels),
        as_answers(as_answers(new), fitted.columns, fitted.levels),
    ):
        np.testing.assert_array_equal(answers.codes, fitted.take([1, 0]).codes)
    with pytest.raises(InputError, match="'Asia' at row 0, column 'region' is not one of"):
        as_answers(SURVEY.assign(region="Asia"), fitted.columns, fitted.levels)


def test_an_id_is_not_a_question_unless_declared():
    ids = pd.Series(range(100), name="id")
    with pytest.raises(InputError, match="'id' has 100 different values"):
        as_answers(ids)
    assert len(as_answers(ids.astype("category")).levels[0]) == 100
