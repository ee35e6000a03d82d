"""Telling apart the forms in which documents arrive."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain
from numbers import Integral, Number
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pandas.api import types

from stickbreak.data.cells import (
    as_frame,
    is_unlabelled,
    require_columns,
    require_unique,
    show,
    show_all,
)
from stickbreak.data.columns import id_column, text_column
from stickbreak.data.counts import Counts, as_counts
from stickbreak.errors import InputError

#: The most words that a vocabulary may hold.
MAX_WORDS = 10_000_000


class Source(NamedTuple):
    """Documents in a known form, with the labels that came with them.

    ``documents`` is a list of strings ("texts"), of lists of words ("tokens") or of lists of
    (word, count) ("pairs"); or a matrix or table ("counts").
    """

    form: Literal["texts", "tokens", "pairs", "counts"]
    documents: Any
    ids: pd.Index | None = None
    metadata: pd.DataFrame | None = None
    #: The column of a table that held the documents.
    text: Hashable | None = None


def identify(
    data: Any, text: Hashable | None = None, ids: Any = None, usual: Hashable | None = None
) -> Source:
    """Return ``data`` with its form.

    ``text`` names a table's column of documents, and ``ids`` may name that of its ids. Without
    ``text``, the ``usual`` column is taken if the table has it.
    """
    if isinstance(data, str | bytes | PathLike):
        raise InputError(
            f"Expected many documents, not the single text or path {show(data)}. "
            "Put texts in a list, or read a file or folder with sb.Corpus.read(path)."
        )
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, pd.DataFrame):
        table = as_frame(data)
        if text is None and has_documents(table, usual):
            text = usual
        return _from_table(table, text, ids if isinstance(ids, str) and ids in table else None)
    if text is not None:
        raise InputError(f"text={show(text)} names a column, but the data are not a table.")
    if isinstance(data, Counts) or sp.issparse(data):
        return Source("counts", data)
    if isinstance(data, np.ndarray) and data.ndim > 1 and data.dtype.kind not in "OUT":
        return Source("counts", data)
    is_column = isinstance(data, np.ndarray) and data.shape[1:] == (1,)
    if is_column and any(isinstance(cell, str) for cell in data.flat):
        data = data.ravel()
    if isinstance(data, Mapping):
        return _from_list(list(data.values()), pd.Index(list(data), tupleize_cols=False))
    if not types.is_list_like(data, allow_sets=False):
        raise InputError(f"Expected texts, lists of words or counts, not {type(data).__name__}.")
    if isinstance(data, pd.Series):
        return _from_list(data.tolist(), data.index)
    return _from_list(list(data), None)


def has_documents(table: pd.DataFrame, column: Hashable | None) -> bool:
    """Tell whether a table has this column, other than as the counts of a word of that name."""
    if column is None or column not in table:
        return False
    return not types.is_numeric_dtype(table[column]) or bool(table[column].isna().all())


def is_count_table(table: pd.DataFrame, id: Any) -> bool:
    """Tell a table of documents by words from one of short texts with numbers beside them."""
    others = table.select_dtypes(exclude="number").drop(columns=[id], errors="ignore")
    if others.shape[1] == 1 and others.columns[0] == id_column(table):
        is_text = str(others.columns[0]).casefold() == "text"
        is_text = is_text or others.iloc[:, 0].astype(str).str.contains(" ").all()
        return table.shape[1] > 3 and not is_text
    return others.shape[1] == 0


def _from_table(table: pd.DataFrame, text: Hashable | None, id: str | None) -> Source:
    if text is None and id is None and all(map(types.is_numeric_dtype, table.dtypes)):
        return Source("counts", table)
    if text is None and is_count_table(table, id):
        counts = table.set_index(id_column(table) if id is None else id)
        return Source("counts", counts, metadata=None if id is None else counts.index.to_frame())
    if text is None:
        text = table.columns[0] if table.shape[1] == 1 else text_column(table)
    require_columns(table.columns, [text])
    source = _from_list(table[text].tolist(), table.index)
    return source._replace(metadata=table.drop(columns=[text]), text=text)


def _is_missing(document: Any) -> bool:
    return types.is_scalar(document) and pd.isna(document)


def _from_list(documents: list[Any], ids: pd.Index | None) -> Source:
    """Identify documents by the first that is present. A missing one is an empty one."""
    if not documents:
        raise InputError("The corpus is empty: it has no documents.")
    raw = isinstance(next((d for d in documents if not _is_missing(d)), ""), str)
    for position, document in enumerate(documents):
        if raw and isinstance(document, str):
            continue
        if _is_missing(document):
            documents[position] = "" if raw else []
        elif raw or not types.is_list_like(document):
            expected = "text" if raw else "text, a list of words or a row of counts"
            label = show(position if ids is None else ids[position])
            raise InputError(f"Document {label} should be {expected}, but is {show(document)}.")
        elif isinstance(document, Mapping):
            documents[position] = list(document.items())
        elif not isinstance(document, list):
            documents[position] = list(document)
    if raw:
        return Source("texts", documents, ids)
    first = next(chain.from_iterable(documents), "")
    if not isinstance(first, Number | np.bool_):
        return Source("pairs" if types.is_list_like(first) else "tokens", documents, ids)
    if len(set(map(len, documents))) > 1:
        raise InputError(
            "Lists of numbers are rows of a count matrix, but these differ in length. "
            "If they are word ids, turn them into strings."
        )
    return Source("counts", documents, ids)


def as_vocabulary(vocabulary: Iterable[Any] | None) -> pd.Index | None:
    """Return words in column order, from a sequence or a mapping of id to word or word to id."""
    if vocabulary is None or isinstance(vocabulary, pd.Index):
        return vocabulary
    if not types.is_list_like(vocabulary, allow_sets=False):
        raise InputError(f"vocabulary must list words in order, not be {show(vocabulary)}.")
    if not isinstance(vocabulary, Mapping):
        return pd.Index(list(vocabulary), tupleize_cols=False)
    by_id = dict(vocabulary.items())
    if not all(isinstance(key, Integral) for key in by_id):
        by_id = {number: word for word, number in by_id.items()}
    if by_id.keys() != set(range(len(vocabulary))):
        raise InputError("The ids of a vocabulary must run from 0 with no gap or repeat.")
    return pd.Index([by_id[number] for number in range(len(by_id))], tupleize_cols=False)


def count(source: Source, vocabulary: pd.Index | None) -> tuple[Source, sp.csr_array, pd.Index]:
    """Validate pairs or a matrix, and return the source with its ids, the counts and the words."""
    counts = (_count_pairs if source.form == "pairs" else _count_matrix)(source, vocabulary)
    if (n_words := len(counts.categories)) > MAX_WORDS:
        raise InputError(f"The corpus has {n_words:,} words, past the limit of {MAX_WORDS:,}.")
    return source._replace(ids=counts.rows), counts.matrix, counts.categories


def _count_matrix(source: Source, vocabulary: pd.Index | None) -> Counts:
    """Validate a matrix or table of counts."""
    matrix = source.documents
    if not isinstance(matrix, Counts | pd.DataFrame):
        return Counts.from_matrix(matrix, rows=source.ids, categories=vocabulary)
    if isinstance(matrix, pd.DataFrame):
        matrix = as_counts(matrix)
    return matrix if vocabulary is None else matrix.align(vocabulary)


def _count_pairs(source: Source, vocabulary: pd.Index | None) -> Counts:
    """Validate lists of (id, count) or (word, count). An id is a position in ``vocabulary``."""
    lengths = [len(document) for document in source.documents]
    rows = np.repeat(np.arange(len(lengths)), lengths)
    pairs = list(chain.from_iterable(source.documents))
    for row, pair in zip(rows.tolist(), pairs, strict=True):
        if not (
            isinstance(pair, tuple | list | np.ndarray)
            and len(pair) == 2
            and isinstance(pair[0], str | int | np.integer)
            and isinstance(pair[1], int | float | np.number)
        ):
            raise InputError(
                f"The document at position {row} holds {show(pair)}, not an (id, count) pair."
            )
    keys = pd.Index([pair[0] for pair in pairs])
    counts = np.array([pair[1] for pair in pairs], float)
    if not types.is_integer_dtype(keys):
        columns, words = pd.factorize(keys, sort=True)
        matrix = sp.coo_array((counts, (rows, columns)), (len(lengths), len(words)))
        return Counts.from_matrix(matrix, rows=source.ids, categories=words)
    matrix = numbered_cells(rows, keys.to_numpy(), counts, len(lengths), vocabulary)
    return Counts.from_matrix(matrix, rows=source.ids, categories=vocabulary)


def numbered_cells(
    rows: Any, columns: Any, counts: Any, n_documents: int, vocabulary: pd.Index | None
) -> sp.coo_array:
    """Return cells as a matrix, refusing a word id that is outside the vocabulary."""
    limit = MAX_WORDS if vocabulary is None else len(vocabulary)
    outside = (columns < 0) | (columns >= limit)
    if outside.any():
        at = outside.argmax()
        raise InputError(
            f"The document at position {rows[at]} has word id {columns[at]}, "
            f"but ids must be from 0 to {limit - 1:,}."
        )
    n_words = columns.max(initial=0) + 1 if vocabulary is None else limit
    return sp.coo_array((counts, (rows, columns)), (n_documents, n_words))


def label(source: Source, n_documents: int, ids: Any, metadata: Any) -> pd.DataFrame:
    """Return the metadata, indexed by the documents' ids."""
    own = pd.RangeIndex(n_documents) if source.ids is None else source.ids
    table = pd.DataFrame(index=own) if source.metadata is None else source.metadata
    if ids is not None and not isinstance(ids, str):
        index = ids if isinstance(ids, pd.Index) else pd.Index(list(ids), tupleize_cols=False)
        if len(index) != n_documents:
            raise InputError(f"There are {n_documents:,} documents, but {len(index):,} ids.")
        table = table.set_axis(index)
    if metadata is not None:
        extra = as_frame(metadata)
        # Lines are numbered from 1, so the row numbers of a table are not their labels.
        beside_lines = own.name == "line" and is_unlabelled(extra.index)
        if beside_lines or not isinstance(metadata, pd.Series | pd.DataFrame):
            extra = extra.reset_index(drop=True)
            known_by = pd.RangeIndex(n_documents)
        elif table.index.isin(extra.index).all() and not is_unlabelled(table.index):
            known_by = table.index
        else:
            known_by = own
        extra = match_rows(extra, known_by, "metadata").set_axis(table.index)
        table = pd.concat([table, extra], axis=1)
        require_unique(table.columns, "metadata column")
    if isinstance(ids, str):
        require_columns(table.columns, [ids])
        table = table.set_index(ids)
    return table


def match_rows(table: pd.DataFrame, ids: pd.Index, what: str) -> pd.DataFrame:
    """Return a row of ``table`` for each id: by label if both sides have labels, else in order."""
    if table.index.equals(ids):
        return table
    found = table.index.is_unique and ids.isin(table.index).all()
    in_order = is_unlabelled(ids) or is_unlabelled(table.index)
    if found and in_order and len(table) == len(ids):
        raise InputError(
            f"The rows of {what} are numbered in another order than the documents, so they could "
            "be matched by number or by position. Give both the same index."
        )
    if found and not is_unlabelled(ids):
        return table.loc[ids]
    if not in_order:
        absent = show_all(ids[~ids.isin(table.index)]) or "ids that repeat"
        raise InputError(f"{what} needs one row for each document, but has none for {absent}.")
    if len(table) != len(ids):
        raise InputError(f"There are {len(ids):,} documents, but {what} has {len(table):,} rows.")
    return table
