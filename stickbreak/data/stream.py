"""A corpus that is never all in memory."""

import pickle
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from stickbreak.data import stream_dask, stream_sources
from stickbreak.data.cells import require_unique
from stickbreak.data.corpus import Corpus, as_corpus
from stickbreak.data.corpus_files import format_and_words
from stickbreak.data.corpus_sources import as_vocabulary
from stickbreak.data.stream_counting import (
    Options,
    Summary,
    Totals,
    choose_vocabulary,
    count_block,
    join_totals,
)
from stickbreak.data.stream_shards import Job, OnDisk, scratch_file
from stickbreak.data.text import Tokenizer
from stickbreak.data.text_filters import Reading, StopWords, choose_words, frequency_bounds
from stickbreak.errors import InputError
from stickbreak.limits import UNSAVED, whole_number

type FilePath = str | PathLike[str]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class StreamedCorpus:
    """A corpus kept on disk or on Dask's workers, for fitting LDA by ``method="vi"``.

    The documents are read once, by the rules of `Corpus`, and only their ids, lengths and metadata
    stay in memory. A saved fit keeps those, but not the counts.

    Parameters
    ----------
    documents
        The path of a file or folder. Or any iterable: of texts, lists of words or lists of
        (id, count); or of blocks of documents, as count matrices, Series or tables. Or a Dask
        collection, which stays on the workers if there is a cluster.
    text, ids, metadata
        For tables, the column of documents, that of ids, and a list of the columns to keep.
    vocabulary, tokenizer, stop_words, min_documents, max_share, max_words
        As for `Corpus`.
    format, encoding
        As for `Corpus.read`.
    folder
        Where to keep the counts, by default the system's temporary folder. They take 8 bytes for
        each distinct word of each document, and are deleted along with this object.

    Examples
    --------
    >>> StreamedCorpus(text for text in ["The cat sat on the mat.", "Dogs chase cats."])
    StreamedCorpus(2 documents × 6 words, 6 tokens)
    """

    #: One empty document with the vocabulary, and the way that new documents are to be read.
    template: Corpus
    metadata: pd.DataFrame
    lengths: np.ndarray
    word_counts: np.ndarray
    shards: OnDisk | stream_dask.OnWorkers | None = field(default=None, metadata=UNSAVED)

    excerpts = None

    def __init__(
        self,
        documents: Any,
        *,
        text: Hashable | None = None,
        ids: str | None = None,
        metadata: Iterable[Hashable] = (),
        vocabulary: FilePath | Iterable[Any] | None = None,
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = "auto",
        min_documents: int | None = None,
        max_share: float | None = None,
        max_words: int | None = None,
        format: str | None = None,
        encoding: str = "utf-8",
        folder: FilePath | None = None,
    ) -> None:
        if not isinstance(ids, str | None) or isinstance(metadata, pd.DataFrame | pd.Series | dict):
            raise InputError("In a streamed corpus, ids and metadata name columns of its table.")
        columns: list[Hashable] = [metadata] if isinstance(metadata, str) else list(metadata)
        limits = min_documents, max_share, max_words
        options = Options(text, ids, columns, None, tokenizer, stop_words, *limits)
        parts: tuple[Corpus, Totals, Any]
        if isinstance(documents, str | PathLike):
            path = Path(documents).expanduser()
            format, words = format_and_words(path, format, vocabulary, encoding)
            options = _tried(
                options._replace(text="text") if format == "folder" else options, words
            )
            blocks = stream_sources.from_path(path, format, encoding, options)
            template, totals, stored = _store(blocks, options, folder)
            table = stream_sources.typed_metadata(totals.metadata, path, format)
            parts = template, totals._replace(metadata=table), stored
        elif format is not None or encoding != "utf-8":
            raise InputError("format and encoding apply only to a path.")
        else:
            options = _tried(options, vocabulary)
            if not stream_dask.is_dask_collection(documents):
                parts = _store(stream_sources.from_iterable(documents), options, folder)
            elif (client := stream_dask.current_client()) is None:
                parts = _store(stream_dask.local_blocks(documents), options, folder)
            elif folder is not None:
                raise InputError("folder does not apply to a corpus on a Dask cluster.")
            else:
                parts = stream_dask.spread(client, documents, options)
        template, totals, shards = parts
        vars(self).update(template=template, shards=shards, **totals._asdict())

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return (
            f"StreamedCorpus({len(self):,} documents × {len(self.vocabulary):,} words, "
            f"{self.lengths.sum():,} tokens)"
        )

    @property
    def ids(self) -> pd.Index:
        """The documents' labels."""
        return self.metadata.index

    @property
    def vocabulary(self) -> pd.Index:
        """The words."""
        return self.template.vocabulary

    def align(self, data: Any) -> Corpus:
        """Return new documents, read as these were and counted over this vocabulary."""
        return self.template.align(data)

    def refuse(self, *_: Any) -> NoReturn:
        """Refuse a job that needs the documents in memory."""
        raise InputError(
            "A streamed corpus or Dask collection is read a part at a time, which only fitting "
            "LDA by method='vi' can do. For anything else, give documents in memory."
        )

    matrix, take, __iter__ = property(refuse), refuse, refuse

    def sum_over[T](self, job: Job[T], part: range, cores: int) -> T:
        """Return ``job``'s result for a part of the documents, worked out where they are."""
        if self.shards is None:
            raise InputError("A saved fit does not keep the documents of a streamed corpus.")
        return self.shards.sum_over(job, part, cores)


def as_documents(data: Any) -> Corpus | StreamedCorpus:
    """Return what a topic model is given as a corpus, read with the defaults."""
    if isinstance(data, StreamedCorpus):
        return data
    return StreamedCorpus(data) if stream_dask.is_dask_collection(data) else as_corpus(data)


def _tried(options: Options, vocabulary: Any) -> Options:
    """Return the options with their vocabulary, refusing bad ones before a long stream is read."""
    if (words := as_vocabulary(vocabulary)) is not None:
        require_unique(words, "word")
    if isinstance(options.stop_words, Iterator):
        options = options._replace(stop_words=list(options.stop_words))
    choose_words(Reading(), pd.Index([], dtype=str), np.zeros(0), options.stop_words, False)
    frequency_bounds((1, 1), options.min_documents, options.max_share, False)
    whole_number("max_words", 1 if options.max_words is None else options.max_words)
    return options._replace(vocabulary=words)


def _store(
    blocks: Iterable[Any], options: Options, folder: FilePath | None
) -> tuple[Corpus, Totals, OnDisk]:
    """Count the blocks into one scratch file, choose the words, and recount into another."""
    shards, sizes = OnDisk(folder), list[int]()

    def summaries() -> Iterator[Summary]:
        for block in blocks:
            counted = count_block(options, f"the block from position {sum(sizes):,}", block)
            pickle.dump(counted, first_reading)
            sizes.append(counted.matrix.shape[0])
            yield counted.summary()

    def totals() -> Iterator[Totals]:
        for first in accumulate(sizes[:-1], initial=0):
            shard, block = pickle.load(first_reading).finish(template.vocabulary, first)
            shards.append(shard)
            yield block

    with scratch_file(folder) as first_reading:
        template = choose_vocabulary(summaries(), options)
        first_reading.seek(0)
        return template, join_totals(totals()), shards
