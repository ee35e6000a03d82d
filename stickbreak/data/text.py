"""Splitting texts into words, and counting them."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from stickbreak.errors import InputError

type Tokenizer = Callable[[str], Iterable[str]]

#: Documents split at a time, which bounds the memory that their words take as strings.
BATCH = 10_000

#: Stands for punctuation in a stream of tokens, so that no phrase reaches across it.
BREAK = ""

# The two joiners are part of the spelling in Persian and in Indian scripts.
_NOT_A_WORD = r"[^\pL\pM\pN\x{200c}\x{200d}]+"

# Runs longer than the words of these scripts usually are.
_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{4,}"
    r"|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{12,}"
)


class Tokens(NamedTuple):
    """Documents as one stream: document d is ``words[codes[starts[d]:starts[d + 1]]]``."""

    codes: np.ndarray
    starts: np.ndarray
    words: pd.Index

    def counts(self) -> sp.csr_array:
        """Return the documents × words count matrix."""
        shape = (len(self.starts) - 1, len(self.words))
        ones = np.ones(len(self.codes), np.int32)
        matrix = sp.csr_array((ones, self.codes.copy(), self.starts.copy()), shape=shape)
        matrix.sum_duplicates()
        return matrix


def fold(text: str) -> str:
    """Return text in lower case, with one spelling for each accented letter and ligature."""
    if text.isascii():
        return text.lower()
    text = text.encode("utf-8", "replace").decode().replace("\N{SOFT HYPHEN}", "")
    return unicodedata.normalize("NFKC", text).replace("İ", "i").lower()


def matching(words: pd.Index, pattern: str) -> np.ndarray:
    """Return which of ``words`` hold a match of an RE2 pattern."""
    found = pc.match_substring_regex(pa.array(words.astype(str), pa.large_string()), pattern)
    return found.to_numpy(zero_copy_only=False)


def _join(batches: Iterable[Tokens]) -> Tokens:
    """Return batches as one stream over their combined words."""
    words = pd.Index([], dtype=str)
    codes, lengths = [], [np.zeros(1, np.int64)]
    for batch in batches:
        # Words are numbered as they first appear, so those of earlier batches keep their codes.
        known = len(words)
        shared, words = words.append(batch.words).factorize()
        codes.append(shared[known:].astype(np.int32)[batch.codes])
        lengths.append(np.diff(batch.starts))
    return Tokens(np.concatenate(codes), np.concatenate(lengths).cumsum(), words)


def _split_batch(texts: Sequence[str]) -> Tokens:
    """Split at spaces, which is quick, and then only each distinct piece at punctuation."""
    folded = pa.array([fold(text) for text in texts], pa.large_string())
    spaced = pc.utf8_split_whitespace(folded)
    pieces = spaced.flatten().dictionary_encode()
    parts = pc.split_pattern_regex(pieces.dictionary, _NOT_A_WORD)
    words = parts.flatten().dictionary_encode()
    piece_codes = pa.ListArray.from_arrays(parts.offsets, words.indices).take(pieces.indices)
    starts = piece_codes.offsets.to_numpy()[spaced.offsets.to_numpy()]
    distinct = pd.Index(words.dictionary.to_pandas(), dtype=str)
    return Tokens(piece_codes.flatten().to_numpy(), starts, distinct)


def split_words(texts: Sequence[str]) -> Tokens:
    """Split texts into lower-case runs of letters, combining marks and digits."""
    return _join(map(_split_batch, batched(texts, BATCH, strict=False)))


def require_spaces(tokens: Tokens) -> None:
    """Refuse texts of which a tenth or more are written with no spaces between words."""
    unspaced = matching(tokens.words, _UNSPACED)
    if not unspaced.any():
        return
    counts, letters = tokens.counts(), tokens.words.str.len().to_numpy()
    total = counts @ letters
    mostly = counts @ (letters * unspaced) > total / 2
    if mostly.sum() >= np.count_nonzero(total) / 10:
        raise InputError(
            f"{mostly.sum():,} of {len(total):,} texts (the first at position {mostly.argmax()}) "
            "have no spaces between words, as in Chinese, Japanese or Thai, so they need a "
            "tokeniser. Pass sb.Corpus(texts, tokenizer=f), where f splits one text into words, "
            "such as jieba.lcut, or str.split for text that is already segmented. Or give lists "
            "of words: in a file, as a column of JSON Lines or Parquet."
        )


def _encode_batch(batch: Sequence[tuple[int, Iterable[Any]]]) -> Tokens:
    documents = []
    for position, document in batch:
        if isinstance(document, str | bytes) or not isinstance(document, Iterable):
            raise InputError(
                f"The document at position {position} should be a list of words, "
                f"but is {document!r:.60}."
            )
        documents.append(list(document))
    starts = np.cumsum([0, *map(len, documents)])
    stream = list(chain.from_iterable(documents))
    if not all(issubclass(kind, str) for kind in set(map(type, stream))):
        at = next(i for i, token in enumerate(stream) if not isinstance(token, str))
        raise InputError(
            f"Words must be strings, but the document at position "
            f"{batch[int(starts.searchsorted(at, 'right')) - 1][0]} holds {stream[at]!r:.60}."
        )
    codes, words = pd.factorize(np.array(stream, dtype=object))
    return Tokens(codes, starts, pd.Index(words, dtype=str))


def encode(documents: Iterable[Iterable[Any]]) -> Tokens:
    """Return lists of words as a stream, with each word exactly as it was given."""
    return _join(map(_encode_batch, batched(enumerate(documents), BATCH, strict=False)))


def _neighbours(tokens: Tokens, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where a document has two eligible words in a row, and a key for each such pair."""
    allowed = eligible[tokens.codes]
    paired = allowed[:-1] & allowed[1:]
    inner = tokens.starts[(tokens.starts > 0) & (tokens.starts < len(allowed))]
    paired[inner - 1] = False
    at = np.flatnonzero(paired)
    return at, tokens.codes[at].astype(np.int64) * len(tokens.words) + tokens.codes[at + 1]


def find_phrases(tokens: Tokens, eligible: np.ndarray) -> tuple[tuple[str, str], ...]:
    """Return the pairs of eligible words that occur together 5 times or more with NPMI ≥ 0.5.

    NPMI is log[p(ab) / (p(a) p(b))] / −log p(ab) (Bouma 2009).
    """
    keys, together = np.unique(_neighbours(tokens, eligible)[1], return_counts=True)
    keys, together = keys[together >= 5], together[together >= 5]
    first, second = np.divmod(keys, len(tokens.words))
    alone = np.bincount(tokens.codes) / len(tokens.codes)
    joint = together / len(tokens.codes)
    strong = np.log(joint / (alone[first] * alone[second])) >= -0.5 * np.log(joint)
    strong &= first != second
    return tuple(zip(tokens.words[first[strong]], tokens.words[second[strong]], strict=True))


def join_phrases(tokens: Tokens, phrases: Sequence[tuple[str, str]]) -> Tokens:
    """Replace each phrase by one token such as ``new_york``. Overlaps go to the first."""
    if not phrases:
        return tokens
    first, second = (tokens.words.get_indexer(list(part)) for part in zip(*phrases, strict=True))
    present = (first >= 0) & (second >= 0)
    known = pd.Index(first[present].astype(np.int64) * len(tokens.words) + second[present])
    at, keys = _neighbours(tokens, np.ones(len(tokens.words), bool))
    phrase = known.get_indexer(keys)
    at, phrase = at[phrase >= 0], phrase[phrase >= 0]
    run_start = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) > 1, at, 0))
    free = (at - run_start) % 2 == 0
    at, phrase = at[free], phrase[free]

    names = pd.Index(["_".join(pair) for pair in phrases], dtype=str)[present]
    words = tokens.words.append(names).unique()
    codes = tokens.codes.copy()
    codes[at] = words.get_indexer(names)[phrase]
    return Tokens(np.delete(codes, at + 1), tokens.starts - at.searchsorted(tokens.starts), words)
