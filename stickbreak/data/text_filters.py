"""Which words of a text are worth modelling, and the record of how a corpus chose them."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data import text
from stickbreak.data.text_stop_words import language_code, likely_language, stop_words_of
from stickbreak.errors import InputError
from stickbreak.limits import UNSAVED, positive_number, whole_number

type StopWords = str | Collection[str] | None

#: Below this many documents or distinct words, defaults filter nothing by frequency.
SMALL_DOCUMENTS, SMALL_VOCABULARY = 50, 500

# Starts with a letter and goes on; or one character of a script in which that can be a word.
_WORD = r"^\pL.|^[\p{Han}\p{Hangul}]$"
_HAS_LETTER = r"\pL"


class Columns(NamedTuple):
    """What filters did to numbered columns: how many there were, and where each kind stood."""

    width: int
    kept: tuple[int, ...]
    ignored: tuple[int, ...]


@dataclass(frozen=True)
class Reading:
    """How a corpus turned documents into words, so that new documents are read in the same way.

    Attributes
    ----------
    tokenizer_name
        The name of a custom tokeniser. The function itself is never saved.
    language
        The code of the language whose stop words were removed.
    ignored
        Words left out on purpose: stop words and those in too many documents.
    word_pattern
        What a token must match to count as a word.
    text_column
        The column of a table that held the documents.
    columns
        For counts that lost columns to a filter, how they were numbered before.
    """

    tokenizer_name: str | None = None
    language: str | None = None
    ignored: tuple[str, ...] = ()
    word_pattern: str = ""
    phrases: tuple[tuple[str, str], ...] = ()
    text_column: Hashable | None = None
    columns: Columns | None = None
    tokenizer: text.Tokenizer | None = field(default=None, repr=False, metadata=UNSAVED)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the tokeniser behind, since many cannot be sent to another process."""
        return vars(self) | {"tokenizer": None}

    def split(self, texts: Sequence[str]) -> text.Tokens:
        """Split texts into tokens, by the custom tokeniser if there is one."""
        if self.tokenizer is not None:
            return text.encode(map(self.tokenizer, texts))
        if self.tokenizer_name is not None:
            raise InputError(
                f"This corpus was split by a custom tokeniser ({self.tokenizer_name}), which "
                "cannot be saved. Split the new texts with it, and pass the lists of words."
            )
        return text.split_words(texts)

    def wanted(self, words: pd.Index) -> np.ndarray:
        """Return which of ``words`` are not left out on purpose."""
        kept = ~words.isin(pd.Index(self.ignored))
        return kept & text.matching(words, self.word_pattern) if self.word_pattern else kept

    def numbering(self, form: str, words: pd.Index, kept: np.ndarray, given: bool) -> Self:
        """Record which of ``words`` were kept, if the user knows them by number."""
        numbered = form == "counts" or (form == "pairs" and (given or words.dtype.kind in "iu"))
        if not numbered or len(kept) == len(words):
            return self
        ignored = np.flatnonzero(~self.wanted(words))
        columns = Columns(len(words), tuple(kept.tolist()), tuple(ignored.tolist()))
        return replace(self, columns=columns)


def choose_words(
    reading: Reading, words: pd.Index, totals: np.ndarray, stop_words: StopWords, raw: bool
) -> Reading:
    """Return ``reading`` with its stop words and, for ``raw`` text, its rule for what a word is.

    A default that would leave no word at all is not applied.
    """
    if raw:
        patterns = [_HAS_LETTER] if reading.tokenizer_name else [_WORD, _HAS_LETTER]
        pattern = next((p for p in patterns if text.matching(words, p).any()), r"\S")
        reading = replace(reading, word_pattern=pattern)
    automatic = isinstance(stop_words, str) and stop_words == "auto"
    if stop_words is None or (automatic and not raw):
        return reading
    language = None
    if isinstance(stop_words, str):
        candidates = totals * text.matching(words, _HAS_LETTER)
        language = likely_language(words, candidates) if automatic else language_code(stop_words)
        listed = set(stop_words_of(language, words))
    elif isinstance(stop_words, Iterable):
        listed = {str(word) for word in stop_words}
    else:
        raise InputError(f"stop_words must be a language, words or None, not {stop_words!r}.")
    stopped = replace(reading, language=language, ignored=spellings(listed, words))
    return reading if automatic and not stopped.wanted(words).any() else stopped


def spellings(listed: Iterable[str], words: pd.Index) -> tuple[str, ...]:
    """Return the listed words in lower case, and every other way in which ``words`` spells them."""
    folded = {text.fold(word) for word in listed}
    unfolded = words[text.matching(words, r"[^a-z0-9]")].tolist()
    return tuple(sorted(folded.union(word for word in unfolded if text.fold(str(word)) in folded)))


def frequency_bounds(
    shape: tuple[int, int], min_documents: int | None, max_share: float | None, raw: bool
) -> tuple[int, float]:
    """Return the fewest and most documents that a word may be in, given (documents, words)."""
    n_documents, n_words = shape
    large = raw and n_documents >= SMALL_DOCUMENTS and n_words >= SMALL_VOCABULARY
    if min_documents is None:
        min_documents = 1 if not large else 2 if n_documents < 1000 else 5
    if max_share is None:
        max_share = 0.5 if large else 1.0
    if positive_number("max_share", max_share) > 1:
        raise InputError(f"max_share is a share of the documents, at most 1, not {max_share}.")
    return whole_number("min_documents", min_documents), max_share * n_documents


class Tally(NamedTuple):
    """How often each word occurs, which is all that the choice of a vocabulary needs."""

    words: pd.Index
    tokens: np.ndarray
    #: How many documents hold each word.
    spread: np.ndarray
    #: How many documents are not blank.
    n_documents: int

    @classmethod
    def of(cls, matrix: sp.csr_array, words: pd.Index) -> Self:
        """Return the tally of a matrix of counts."""
        spread = np.bincount(matrix.indices, minlength=len(words))
        return cls(words, matrix.sum(axis=0), spread, int(np.count_nonzero(np.diff(matrix.indptr))))


def filter_words(
    tally: Tally,
    reading: Reading,
    min_documents: int | None,
    max_share: float | None,
    max_words: int | None,
    raw: bool,
) -> tuple[np.ndarray, Reading]:
    """Return the positions of the words to keep, and ``reading`` with those too common."""
    words, tokens, spread, n_documents = tally
    wanted = reading.wanted(words)
    shape = (n_documents, int(np.count_nonzero(wanted)))
    fewest, most = frequency_bounds(shape, min_documents, max_share, raw)
    common = wanted & (spread > most)
    rare = spread < fewest if raw or min_documents is not None else np.zeros_like(wanted)
    if max_share is None and not (wanted & ~common & ~rare).any():
        common[:] = False
    if min_documents is None and not (wanted & ~common & ~rare).any():
        rare[:] = False
    kept = np.flatnonzero(wanted & ~common & ~rare)
    if max_words is not None:
        by_count = np.lexsort((words[kept].astype(str).argsort().argsort(), -tokens[kept]))
        kept = np.sort(kept[by_count[: whole_number("max_words", max_words)]])
    if not len(kept) and wanted.any():
        raise InputError(
            f"No word is in at least {fewest} and at most {int(most)} documents. "
            "Lower min_documents or raise max_share."
        )
    return kept, replace(reading, ignored=(*reading.ignored, *sorted(words[common], key=str)))
