"""Counting documents a block at a time, and agreeing on one vocabulary for all the blocks."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data import corpus
from stickbreak.data import corpus_sources as sources
from stickbreak.data.cells import is_unlabelled, require_columns
from stickbreak.data.corpus import Corpus
from stickbreak.data.stream_shards import pack
from stickbreak.data.text_filters import StopWords, Tally, choose_words, filter_words
from stickbreak.errors import InputError


class Options(NamedTuple):
    """How documents are read and which words are kept, as `StreamedCorpus` describes."""

    text: Hashable | None
    ids: str | None
    metadata: list[Hashable]
    vocabulary: pd.Index | None
    tokenizer: Any
    stop_words: StopWords
    min_documents: int | None
    max_share: float | None
    max_words: int | None


class Summary(NamedTuple):
    """What a block says about the vocabulary, and the form in which its documents came."""

    tally: Tally
    n_rows: int
    form: str


class Totals(NamedTuple):
    """What stays in memory of a block's documents."""

    metadata: pd.DataFrame
    lengths: np.ndarray
    word_counts: np.ndarray


class Counted(NamedTuple):
    """A block of documents as counts of its own words, with nothing filtered."""

    matrix: sp.csr_array
    words: pd.Index
    metadata: pd.DataFrame
    form: str

    def summary(self) -> Summary:
        """Return what the choice of a vocabulary needs to know."""
        return Summary(Tally.of(self.matrix, self.words), self.matrix.shape[0], self.form)

    def finish(self, vocabulary: pd.Index, first: int) -> tuple[np.ndarray, Totals]:
        """Return the shard and totals of these documents, the first at position ``first``."""
        matrix = corpus.canonical(corpus.recount(self.matrix, self.words, vocabulary))
        return pack(matrix, first), Totals(self.metadata, matrix.sum(axis=1), matrix.sum(axis=0))


def _count(documents: Any, options: Options) -> Counted:
    if hasattr(documents, "to_pandas"):
        documents = documents.to_pandas()
    if (documents.shape[0] if sp.issparse(documents) else len(documents)) == 0:
        return Counted(sp.csr_array((0, 0), dtype=np.int32), pd.Index([]), pd.DataFrame(), "")
    source = sources.identify(documents, options.text, options.ids)
    if options.text is None and source.text is not None and documents.shape[1] > 1:
        raise InputError("A table is read a block at a time, so name its column with text=.")
    reading = corpus.start_reading(source.form, options.tokenizer, options.vocabulary, source.text)
    if source.form in ("texts", "tokens"):
        matrix, words = corpus.count_tokens(corpus.first_tokens(source, reading), source)
    else:
        source, matrix, words = sources.count(source, options.vocabulary)
    table = sources.label(source, matrix.shape[0], options.ids, None)
    require_columns(table.columns, options.metadata)
    return Counted(corpus.canonical(matrix), words, table[options.metadata], source.form)


def count_block(options: Options, place: str, documents: Any) -> Counted:
    """Validate and count a block of documents. ``place`` names it in errors."""
    try:
        return _count(documents, options)
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None


def _merge(tallies: list[Tally]) -> Tally:
    codes, words = tallies[0].words.append([tally.words for tally in tallies[1:]]).factorize()
    tokens = np.bincount(codes, np.concatenate([tally.tokens for tally in tallies]))
    spread = np.bincount(codes, np.concatenate([tally.spread for tally in tallies]))
    return Tally(words, tokens, spread, sum(tally.n_documents for tally in tallies))


def _total(summaries: Iterable[Summary]) -> Summary:
    """Add up summaries. Memory follows the distinct words, and time the summaries' sizes."""
    tallies: list[Tally] = []
    n_rows, forms = 0, set()
    for tally, rows, form in summaries:
        n_rows += rows
        if not len(tally.words):
            continue
        unnamed = form == "counts" and is_unlabelled(tally.words)
        forms.add((form, f" with {len(tally.words):,} unnamed columns" if unnamed else ""))
        if len(forms) > 1:
            found = " and ".join(sorted(map("".join, forms)))
            raise InputError(f"The documents must all come in one form, but there are {found}.")
        tallies.append(tally)
        if sum(len(tally.words) for tally in tallies) > 4 * len(tallies[0].words):
            tallies = [_merge(tallies)]
    if not tallies:
        raise InputError(f"None of the {n_rows:,} documents has a word to count.")
    return Summary(_merge(tallies), n_rows, forms.pop()[0])


def choose_vocabulary(summaries: Iterable[Summary], options: Options) -> Corpus:
    """Return one empty document over the words that `Corpus` would keep of all the blocks."""
    tally, n_rows, form = _total(summaries)
    given, raw = options.vocabulary, form == "texts" and options.vocabulary is None
    reading = corpus.start_reading(form, options.tokenizer, given, options.text)
    reading = choose_words(reading, tally.words, tally.tokens, options.stop_words, raw)
    if given is not None or form != "counts":
        words = tally.words.sort_values() if given is None else given
        at = tally.words.get_indexer(words)
        tokens, spread = (np.append(sums, 0)[at] for sums in (tally.tokens, tally.spread))
        tally = Tally(words, tokens, spread, tally.n_documents)
    limits = options.min_documents, options.max_share, options.max_words
    kept, reading = filter_words(tally, reading, *limits, raw)
    if not len(kept):
        raise InputError(f"None of the {n_rows:,} documents has a word to count.")
    reading = reading.numbering(form, tally.words, kept, given is not None)
    words = tally.words[kept]
    if words.equals(positions := pd.RangeIndex(len(words))):
        words = positions
    return Corpus(sp.csr_array((1, len(words)), dtype=np.int32), vocabulary=words)._replace(
        reading=reading
    )


def join_totals(blocks: Iterable[Totals]) -> Totals:
    """Return the totals of a whole corpus. Blocks that number their rows from 0 give no ids."""
    tables, lengths, word_counts = [], [], np.zeros(1, np.int64)
    for block in blocks:
        if len(block.lengths):
            tables.append(block.metadata)
            lengths.append(block.lengths)
            word_counts = word_counts + block.word_counts
    numbered = all(table.index.equals(pd.RangeIndex(len(table))) for table in tables)
    metadata = pd.concat(tables, ignore_index=numbered and tables[0].index.name is None)
    return Totals(metadata, np.concatenate(lengths), word_counts)
