"""What a mixture's fit needs from each kind of data: new rows lined up, and cells for ArviZ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from stickbreak.components.base import Component
from stickbreak.components.multinomial import Multinomial, WordCounts, holds_words
from stickbreak.data.answers import Answers, as_answers
from stickbreak.data.corpus import Corpus
from stickbreak.data.counts import Counts
from stickbreak.data.measurements import Measurements, as_measurements
from stickbreak.limits import DRAW_BUDGET
from stickbreak.processes.compiled import Array

#: The name of the data in ``observed_data``, ``log_likelihood`` and ``posterior_predictive``.
OBSERVED = "y"


class Observed(NamedTuple):
    """The ``observed_data`` group, with its dimensions and their labels."""

    variables: dict[str, Array]
    dims: dict[str, tuple[str, ...]]
    coords: dict[str, pd.Index]


def conform(new: Any, fitted: Any, component: Component) -> tuple[Any, dict[str, float]]:
    """Return new rows with the columns of the ``fitted`` data, and ``attrs`` for their results.

    Documents are read as the fitted ones were. Unknown words are dropped, and ``dropped_share``
    is their share of the tokens.
    """
    if isinstance(fitted, Measurements):
        table = component.prepare(new) if isinstance(new, Counts) or issparse(new) else new
        return component.prepare(as_measurements(table, fitted.columns)), {}
    if isinstance(fitted, Answers):
        return as_answers(new, fitted.columns, fitted.levels), {}
    new = list(new) if isinstance(new, Iterator) else new
    if isinstance(component, Multinomial) and holds_words(new):
        corpus = Corpus(fitted.matrix, vocabulary=fitted.categories)
        if isinstance(fitted, WordCounts):
            corpus = corpus._replace(reading=fitted.reading)
        known = corpus.align(new)
        return component.prepare(known), {"dropped_share": known.dropped_share}
    return component.prepare(new).align(fitted.categories), {}


def observed(data: Any) -> Observed:
    """Return the data as a dense table. A single column becomes a vector, and a gap NaN."""
    if isinstance(data, Counts):
        dim, columns = "category", data.categories
        is_small = 8 * len(data) * len(columns) <= DRAW_BUDGET / 8
        cells = data.matrix.toarray() if is_small else None
    else:
        dim, columns = "column", data.columns
        cells = data.values if isinstance(data, Measurements) else data.codes
        if isinstance(data, Answers) and (data.codes < 0).any():
            cells = np.where(data.codes < 0, np.nan, data.codes)
    is_vector = len(columns) == 1
    return Observed(
        {} if cells is None else {OBSERVED: cells[:, 0] if is_vector else cells},
        {OBSERVED: ("row",) if is_vector else ("row", dim)},
        {"row": data.rows, dim: columns},
    )
