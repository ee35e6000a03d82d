"""Counting documents a shard at a time, and agreeing on one vocabulary for all the shards."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data import corpus, text, text_filters
from stickbreak.data import corpus_sources as sources
from stickbreak.data.cells import is_unlabelled
from stickbreak.data.corpus import Corpus
from stickbreak.data.text_filters import Reading, StopWords, choose_words, frequency_bounds
from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array


class Options(NamedTuple):
    """The options of `Corpus` that can be honoured a shard at a time."""

    text: Hashable | None = None
    vocabulary: pd.Index | None = None
    tokenizer: Any = None
    stop_words: StopWords = "auto"
    min_documents: int | None = None
    max_share: float | None = None
    max_words: int | None = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Return the options, having tried them before any of a long stream is read."""
        if unknown := given.keys() - set(cls._fields):
            raise InputError(f"{min(unknown)} is not one of the options: {', '.join(cls._fields)}.")
        options = cls(**given)._replace(vocabulary=sources.as_vocabulary(given.get("vocabulary")))
        frequency_bounds((1, 1), options.min_documents, options.max_share, False)
        return options

    @property
    def reading(self) -> Reading:
        """How texts are split."""
        name = self.tokenizer and getattr(self.tokenizer, "__name__", type(self.tokenizer).__name__)
        return Reading(tokenizer_name=name, tokenizer=self.tokenizer)


class Tally(NamedTuple):
    """For each of a shard's words, its ``tokens`` and the ``documents`` that hold it."""

    words: pd.DataFrame
    n_documents: int
    n_with_words: int
    form: str


class Rows(NamedTuple):
    """What is kept of a shard's documents."""

    ids: pd.Index | None
    lengths: Array
    word_counts: Array


class Shard(NamedTuple):
    """Some documents as counts of ``words``, and the form in which they came."""

    matrix: sp.csr_array
    words: pd.Index
    ids: pd.Index | None
    form: str

    def tally(self) -> Tally:
        """Return what the choice of a vocabulary needs to know."""
        matrix = self.matrix
        spread = np.bincount(matrix.indices, minlength=len(self.words))
        words = pd.DataFrame({"tokens": matrix.sum(axis=0), "documents": spread}, self.words)
        return Tally(words, matrix.shape[0], np.count_nonzero(np.diff(matrix.indptr)), self.form)

    def over(self, vocabulary: pd.Index) -> Self:
        """Return this shard as counts of the agreed words."""
        return self._replace(
            matrix=corpus.recount(self.matrix, self.words, vocabulary), words=vocabulary
        )

    def rows(self) -> Rows:
        """Return the documents' labels and totals."""
        return Rows(self.ids, self.matrix.sum(axis=1), self.matrix.sum(axis=0))


def is_block(item: Any) -> bool:
    """Say whether an item holds many documents: a matrix, a table or a Series."""
    is_matrix = sp.issparse(item) or (isinstance(item, np.ndarray) and item.ndim == 2)
    return is_matrix or isinstance(item, pd.DataFrame | pd.Series | Corpus)


def count_shard(documents: Any, options: Options, place: str) -> Shard:
    """Validate and count some documents, with nothing filtered. ``place`` names them in errors."""
    if isinstance(documents, Corpus):
        return Shard(documents.matrix, documents.vocabulary, documents.ids, "counts")
    if (documents.shape[0] if is_block(documents) else len(documents)) == 0:
        return Shard(sp.csr_array((0, 0), dtype=np.int32), pd.Index([]), pd.Index([]), "texts")
    try:
        source = sources.identify(documents, options.text)
        if source.form not in ("texts", "tokens"):
            given = Corpus(documents, vocabulary=options.vocabulary, tokenizer=options.tokenizer)
            return Shard(given.matrix, given.vocabulary, given.ids, source.form)
        tokens = (options.reading.split if source.form == "texts" else text.encode)(
            source.documents
        )
        if source.form == "texts" and options.tokenizer is None:
            text.require_spaces(tokens)
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None
    return Shard(tokens.counts(), tokens.words, source.ids, source.form)


def _total(tallies: Iterable[Tally]) -> Tally:
    """Add up tallies. Memory follows the distinct words, and time the tallies' sizes."""
    tables: list[pd.DataFrame] = []
    n_documents, n_with_words, forms = 0, 0, set()
    for tally in tallies:
        n_documents, n_with_words = (
            n_documents + tally.n_documents,
            n_with_words + tally.n_with_words,
        )
        if not len(tally.words):
            continue
        unnamed = tally.form == "counts" and is_unlabelled(tally.words.index)
        forms.add((tally.form, f" with {len(tally.words):,} unnamed columns" if unnamed else ""))
        if len(forms) > 1:
            found = " and ".join(sorted(map("".join, forms)))
            raise InputError(f"The documents must all come in one form, but there are {found}.")
        tables.append(tally.words)
        if sum(map(len, tables)) > 4 * len(tables[0]):
            tables = [pd.concat(tables).groupby(level=0, sort=False).sum()]
    if not tables:
        raise InputError(f"None of the {n_documents:,} documents has a word to count.")
    words = pd.concat(tables).groupby(level=0, sort=False).sum()
    return Tally(words, n_documents, n_with_words, forms.pop()[0])


def choose_vocabulary(tallies: Iterable[Tally], options: Options) -> Corpus:
    """Return an empty document over the words that `Corpus` would keep of all the shards."""
    table, n_documents, n_with_words, form = _total(tallies)
    given, raw = options.vocabulary, form == "texts" and options.vocabulary is None
    reading = choose_words(
        options.reading, table.index, table["tokens"].to_numpy(), options.stop_words, raw
    )
    if given is not None or form in ("texts", "tokens"):
        table = table.sort_index() if given is None else table.reindex(given, fill_value=0)
    kept, reading = text_filters.filter_words(
        table.index,
        table["tokens"].to_numpy(),
        table["documents"].to_numpy(),
        n_with_words,
        reading,
        options.min_documents,
        options.max_share,
        options.max_words,
        raw,
    )
    if not len(kept):
        raise InputError(f"None of the {n_documents:,} documents has a word to count.")
    blank = Corpus(sp.csr_array((1, len(kept)), dtype=np.int32), vocabulary=table.index[kept])
    return blank._replace(reading=reading)
