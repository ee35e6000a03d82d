"""A few telling statistics of a data set, to hold against those of simulated ones."""

from typing import Any

import numpy as np

from stickbreak.data.answers import Answers
from stickbreak.data.cells import is_unlabelled, show
from stickbreak.data.corpus import Corpus
from stickbreak.data.measurements import Measurements
from stickbreak.diagnostics.partitions import spaced
from stickbreak.processes.compiled import Array

#: Of a wider table, this many columns are described, evenly spread.
MOST_COLUMNS = 12


def _of_counts(matrix: Any, plural: str, singular: str) -> dict[str, float]:
    totals = matrix.sum(axis=0)
    found = {
        f"{plural} seen": np.count_nonzero(totals),
        f"share of the commonest {singular}": totals.max() / max(totals.sum(), 1),
    }
    if matrix.shape[0] == 1:
        return found
    lengths = matrix.sum(axis=1)
    shares = matrix.data / np.repeat(lengths, np.diff(matrix.indptr))
    # Rows that shared one probability vector would differ by little more than their noise.
    pooled = np.square(totals / max(totals.sum(), 1)).sum()
    within = shares @ matrix.data / max(totals.sum(), 1)
    return found | {
        f"{plural} in a row": matrix.nnz / matrix.shape[0],
        "variation between rows": (within - pooled) / (1 - pooled) if pooled < 1 else 0.0,
    }


def _of_column(name: str, values: Array) -> dict[str, float]:
    ordered = np.sort(values)
    widest = np.diff(ordered).max(initial=0) / (np.ptp(ordered) or 1)
    return {
        f"mean of {name}": values.mean(),
        f"sd of {name}": values.std(),
        f"widest gap in {name}, over its range": widest,
    }


def _of_answers(data: Answers) -> dict[str, float]:
    found, seen = {}, data.codes >= 0
    for j in spaced(len(data.columns), MOST_COLUMNS):
        if seen[:, j].any():
            commonest = np.bincount(data.codes[seen[:, j], j]).max() / seen[:, j].sum()
            found[f"share of the commonest answer to {show(data.columns[j])}"] = commonest
    patterns = np.unique(data.codes, axis=0)
    return {"different rows": len(patterns), **found}


def statistics_of(data: Any) -> dict[str, float]:
    """Describe prepared data of any kind."""
    if isinstance(data, Corpus):
        # A vocabulary is made of the words that were seen, so their number says nothing.
        found = _of_counts(data.matrix, "words", "word")
        return {name: value for name, value in found.items() if name != "words seen"}
    if isinstance(data, Answers):
        return _of_answers(data)
    if not isinstance(data, Measurements):
        return _of_counts(data.matrix, "categories", "category")
    found = {}
    for j in spaced(len(data.columns), MOST_COLUMNS):
        if (seen := ~np.isnan(data.values[:, j])).any():
            name = f"column {j}" if is_unlabelled(data.columns) else show(data.columns[j])
            found |= _of_column(name, data.values[seen, j])
    return found
