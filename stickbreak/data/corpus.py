"""Documents as a validated, labelled matrix of word counts."""

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from stickbreak.data import corpus_sources as sources
from stickbreak.data import text as words_of
from stickbreak.data.cells import is_unlabelled, require_unique, show_all
from stickbreak.data.corpus_files import read_documents
from stickbreak.data.text_filters import (
    Reading,
    StopWords,
    Tally,
    choose_words,
    filter_words,
)
from stickbreak.data.text_stop_words import LANGUAGE_NAMES
from stickbreak.errors import InputError
from stickbreak.limits import whole_number

#: The most tokens in a corpus, so that every count fits in 32 bits.
MAX_TOKENS = 2**31 - 1


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Corpus:
    """Documents as word counts, with their ids and metadata.

    Raw text is split and filtered by the defaults below. Token lists and counts are used as
    given, unless a filter is asked for. No document is ever removed.

    Parameters
    ----------
    data
        Strings; lists of words; lists of (id, count) or (word, count); a sparse or dense matrix
        of documents by words; a Series or mapping of any of these; or a DataFrame, whose other
        columns become metadata. Iterators are read once.
    text
        A DataFrame's column of documents, where that is not obvious.
    ids
        A label for each document, or the name of the column that holds them.
    metadata
        A table with a row for each document: matched by label if both have labels, else in order.
    vocabulary
        The words of a matrix's columns or of numbered pairs, as a sequence, scikit-learn's
        ``vocabulary_`` or a gensim ``Dictionary``. For texts and tokens, the words to count.
    tokenizer
        A function from a text to its words. The default takes lower-case runs of two or more
        letters, marks and digits that start with a letter.
    stop_words
        A language's name or code, your own words, or None. For raw text, "auto" takes the language
        whose stop words cover most of it.
    min_documents
        Drop words that are in fewer documents. For raw text the default is 5, or 2 below 1,000
        documents, or 1 below 50 documents or 500 distinct words.
    max_share
        Drop words that are in a larger share of the documents. For raw text the default is 0.5,
        or 1 below 50 documents or 500 distinct words.
    max_words
        Keep at most this many words, the most frequent.
    phrases
        Join pairs of words that often occur together, such as ``new_york``.
    excerpt
        How many characters of each text to keep for tables and reports. They are saved with a fit.

    Attributes
    ----------
    matrix
        Documents by words: int32, with sorted indices and no stored zeros.
    ids, vocabulary
        The labels of each axis.
    metadata
        A table indexed by ``ids``.
    excerpts
        The start of each text, or None.
    dropped_share
        After `align`, the share of tokens dropped because the vocabulary lacks them.

    Examples
    --------
    >>> Corpus(["The cat sat on the mat.", "Dogs chase cats."]).vocabulary.tolist()
    ['cat', 'cats', 'chase', 'dogs', 'mat', 'sat']
    """

    matrix: sp.csr_array
    ids: pd.Index
    vocabulary: pd.Index
    metadata: pd.DataFrame
    excerpts: pd.Index | None
    reading: Reading
    dropped_share: float

    def __init__(
        self,
        data: Any,
        *,
        text: Hashable | None = None,
        ids: Iterable[Any] | str | None = None,
        metadata: Any = None,
        vocabulary: Iterable[Any] | None = None,
        tokenizer: words_of.Tokenizer | None = None,
        stop_words: StopWords = "auto",
        min_documents: int | None = None,
        max_share: float | None = None,
        max_words: int | None = None,
        phrases: bool = False,
        excerpt: int = 300,
    ) -> None:
        source = sources.identify(data, text, ids)
        given = sources.as_vocabulary(vocabulary)
        reading = start_reading(source.form, tokenizer, given, source.text, phrases)
        raw = source.form == "texts" and given is None
        if source.form in ("texts", "tokens"):
            tokens = first_tokens(source, reading)
            totals = np.bincount(tokens.codes, minlength=len(tokens.words))
            reading = choose_words(reading, tokens.words, totals, stop_words, raw)
            if phrases:
                eligible = reading.wanted(tokens.words) & (tokens.words != words_of.BREAK)
                reading = replace(reading, phrases=words_of.find_phrases(tokens, eligible))
                tokens = words_of.join_phrases(tokens, reading.phrases)
            matrix, words = count_tokens(tokens, source)
        else:
            source, matrix, words = sources.count(source, given)
            reading = choose_words(reading, words, matrix.sum(axis=0), stop_words, raw)
        if given is not None:
            require_unique(given, "word")
            matrix, words = recount(matrix, words, given), given
        kept, reading = filter_words(
            Tally.of(matrix, words), reading, min_documents, max_share, max_words, raw
        )
        if not len(kept):
            raise InputError(f"None of the {matrix.shape[0]:,} documents has a word to count.")
        reading = reading.numbering(source.form, words, kept, given is not None)
        if given is None and source.form in ("texts", "tokens"):
            kept = kept[matrix.sum(axis=0)[kept] > 0]
            kept = kept[words[kept].argsort()]
        if not np.array_equal(kept, np.arange(len(words))):
            matrix, words = matrix[:, kept], words[kept]
        self._fill(source, matrix, words, reading, ids, metadata, excerpt)

    def _fill(
        self,
        source: sources.Source,
        matrix: sp.csr_array,
        vocabulary: pd.Index,
        reading: Reading,
        ids: Iterable[Any] | str | None = None,
        metadata: Any = None,
        excerpt: int = 300,
    ) -> None:
        excerpts = None
        if whole_number("excerpt", excerpt, 0) and source.form == "texts":
            excerpts = pd.Index([_start_of(t, excerpt) for t in source.documents], dtype=str)
        labelled = sources.label(source, matrix.shape[0], ids, metadata)
        vars(self).update(
            matrix=canonical(matrix),
            ids=labelled.index,
            vocabulary=vocabulary,
            metadata=labelled,
            excerpts=excerpts,
            reading=reading,
            dropped_share=0.0,
        )

    def _replace(self, **changes: Any) -> Corpus:
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        *,
        format: str | None = None,
        vocabulary: str | PathLike[str] | Iterable[Any] | None = None,
        encoding: str = "utf-8",
        **options: Any,
    ) -> Corpus:
        """Read a file, compressed or not, or a folder of text files.

        Parameters
        ----------
        format
            "folder", "lines", "table", "uci", "ldac" or "mm". By default the name decides.
        vocabulary
            For counts, the words or a file with one on each line. By default a file beside the
            counts: ``vocab.NAME.txt`` for ``docword.NAME.txt``, or ``FILE.vocab``.
        **options
            Passed to `Corpus`.
        """
        data, found = read_documents(path, format, vocabulary, encoding, options)
        return cls(data, **found)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        parts = [
            f"{len(self):,} documents × {len(self.vocabulary):,} words",
            f"{self.matrix.sum():,} tokens",
        ]
        if empty := np.count_nonzero(self.lengths == 0):
            parts.append(f"{empty:,} empty")
        if code := self.reading.language:
            parts.append(f"without {LANGUAGE_NAMES.get(code, repr(code))} stop words")
        if self.metadata.shape[1]:
            parts.append(f"metadata {show_all(self.metadata.columns)}")
        return f"Corpus({', '.join(parts)})"

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each document."""
        return self.matrix.sum(axis=1)

    @property
    def word_counts(self) -> np.ndarray:
        """The number of tokens of each word."""
        return self.matrix.sum(axis=0)

    def take(self, positions: ArrayLike) -> Corpus:
        """Return the documents at ``positions``, over the same vocabulary."""
        at = np.asarray(positions)
        return self._replace(
            matrix=canonical(self.matrix[at]),
            ids=self.ids[at],
            metadata=self.metadata.iloc[at],
            excerpts=None if self.excerpts is None else self.excerpts[at],
        )

    def align(self, data: Any) -> Corpus:
        """Return new documents, read as these were and counted over this vocabulary.

        Words are matched by name, and unnamed columns or numbered pairs by their position before
        any filter. The result's ``dropped_share`` is the share of tokens that were unknown, not
        counting stop words.
        """
        if isinstance(data, Corpus):
            new, numbered = data, False
        else:
            new = Corpus.__new__(Corpus)
            documents = [data] if isinstance(data, str) else data
            source = sources.identify(documents, usual=self.reading.text_column)
            numbered = source.form == "pairs"
            if source.form in ("texts", "tokens"):
                tokens = words_of.join_phrases(_tokens(source, self.reading), self.reading.phrases)
                matrix, words = count_tokens(tokens, source)
            else:
                source, matrix, words = sources.count(source, None)
            new._fill(source, matrix, words, self.reading)
        if new.vocabulary.equals(self.vocabulary):
            return new
        before, width = self.reading.columns, len(new.vocabulary)
        if is_unlabelled(new.vocabulary) and before and (numbered or width == before.width):
            matrix = recount(new.matrix, new.vocabulary, pd.Index(before.kept))
            offered = new.matrix.sum(axis=0) @ ~new.vocabulary.isin(before.ignored)
        elif is_unlabelled(new.vocabulary):
            if not numbered and width != len(self.vocabulary):
                raise InputError(
                    f"The new documents have {width:,} unnamed columns, but the fit "
                    f"has {len(self.vocabulary):,} words. Name them with "
                    "sb.Corpus(matrix, vocabulary=...)."
                )
            matrix = recount(new.matrix, new.vocabulary, pd.RangeIndex(len(self.vocabulary)))
            offered = new.matrix.sum()
        else:
            if is_unlabelled(self.vocabulary) and new.vocabulary.dtype.kind not in "iu":
                raise InputError(
                    "The fit's columns have no names, so words cannot be matched to them. Give "
                    "new documents as a matrix too, or fit sb.Corpus(matrix, vocabulary=...)."
                )
            matrix = recount(new.matrix, new.vocabulary, self.vocabulary)
            meant = self.reading.wanted(new.vocabulary) | new.vocabulary.isin(self.vocabulary)
            offered = new.matrix.sum(axis=0) @ meant
        return new._replace(
            matrix=canonical(matrix),
            vocabulary=self.vocabulary,
            reading=self.reading,
            dropped_share=float(1 - matrix.sum() / offered) if offered else 0.0,
        )


def as_corpus(data: Any) -> Corpus:
    """Return ``data`` as a corpus, read with the defaults."""
    return data if isinstance(data, Corpus) else Corpus(data)


def start_reading(
    form: str,
    tokenizer: Any,
    vocabulary: pd.Index | None,
    column: Hashable | None,
    phrases: Any = False,
) -> Reading:
    """Return how documents of one form are to be split, once the options are known to apply."""
    if not isinstance(phrases, bool):
        raise InputError(f"phrases must be True or False, not {phrases!r:.60}.")
    if phrases and form not in ("texts", "tokens"):
        raise InputError("phrases need the order of the words, which counts do not have.")
    if tokenizer is None:
        if form == "texts" and vocabulary is not None:
            _require_folded(vocabulary)
        return Reading(text_column=column)
    if not callable(tokenizer) or form != "texts":
        raise InputError("tokenizer must be a function, and applies only to raw text.")
    name = getattr(tokenizer, "__name__", type(tokenizer).__name__)
    return Reading(tokenizer_name=name, tokenizer=tokenizer, text_column=column)


def _require_folded(vocabulary: pd.Index) -> None:
    words = vocabulary.tolist()
    if changed := [w for w in words if isinstance(w, str) and words_of.fold(w) != w]:
        raise InputError(
            f"Text is normalised and put in lower case, so the vocabulary's {show_all(changed)} "
            f"could never be counted. Write {show_all([words_of.fold(w) for w in changed])}, "
            "or pass a tokenizer that keeps the spelling."
        )


def _tokens(source: sources.Source, reading: Reading) -> words_of.Tokens:
    return (reading.split if source.form == "texts" else words_of.encode)(source.documents)


def first_tokens(source: sources.Source, reading: Reading) -> words_of.Tokens:
    """Return the tokens from which a vocabulary is to be chosen."""
    tokens = _tokens(source, reading)
    if source.form == "texts" and reading.tokenizer is None:
        words_of.require_spaces(tokens)
    return tokens


def count_tokens(tokens: words_of.Tokens, source: sources.Source) -> tuple[sp.csr_array, pd.Index]:
    """Return the counts and their words, without the marks that punctuation left in texts."""
    if source.form != "texts":
        return tokens.counts(), tokens.words
    present = np.flatnonzero(tokens.words != words_of.BREAK)
    return tokens.counts()[:, present], tokens.words[present]


def recount(matrix: sp.csr_array, words: pd.Index, vocabulary: pd.Index) -> sp.csr_array:
    """Return counts of ``words`` as counts of ``vocabulary``, dropping the words that it lacks."""
    target = vocabulary.get_indexer(words)
    known = np.flatnonzero(target >= 0)
    cells = (np.ones(len(known), np.int32), (known, target[known]))
    return matrix @ sp.csr_array(cells, shape=(len(words), len(vocabulary)))


def canonical(matrix: sp.csr_array) -> sp.csr_array:
    """Return counts as int32 with sorted indices, refusing a corpus that is past the limits."""
    tokens = matrix.data.sum(dtype=np.int64)
    if tokens > MAX_TOKENS or matrix.shape[1] > sources.MAX_WORDS:
        raise InputError(
            f"The corpus has {tokens:,} tokens and {matrix.shape[1]:,} words, past the limits of "
            f"{MAX_TOKENS:,} tokens and {sources.MAX_WORDS:,} words."
        )
    parts = (matrix.data, matrix.indices, matrix.indptr)
    narrow = sp.csr_array(tuple(part.astype(np.int32) for part in parts), shape=matrix.shape)
    narrow.sum_duplicates()
    return narrow


def _start_of(text: str, length: int) -> str:
    text = text.strip()
    return text[:length].encode("utf-8", "replace").decode() + ("…" if len(text) > length else "")
