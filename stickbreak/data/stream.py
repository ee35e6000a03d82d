"""Corpora that are never all in memory: what they share, and the one on disk."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import batched, chain, islice
from operator import add
from os import PathLike
from typing import IO, Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data.corpus import Corpus
from stickbreak.data.files import open_text
from stickbreak.data.stream_shards import Options, Rows, choose_vocabulary, count_shard, is_block
from stickbreak.errors import InputError
from stickbreak.limits import UNSAVED
from stickbreak.processes.compiled import Array

#: Documents read at a time.
SHARD_DOCUMENTS = 10_000
#: Non-zero cells gathered from disk before a kernel sees them.
_CELLS_AT_A_TIME = 2**21


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ShardedCorpus(ABC):
    """Documents in shards. Only their ids and lengths, and the vocabulary, are held here.

    A saved fit keeps those too, but not the shards.
    """

    #: One empty document with the vocabulary, and the way that new documents are to be read.
    template: Corpus
    ids: pd.Index
    lengths: Array
    word_counts: Array
    shards: Any = field(default=None, metadata=UNSAVED)

    excerpts = None

    def _fill(self, template: Corpus, rows: Iterable[Rows], shards: Any) -> None:
        labels, lengths, word_counts = [], [], np.zeros(len(template.vocabulary), np.int64)
        for part in rows:
            labels.append(part.ids)
            lengths.append(part.lengths)
            word_counts += part.word_counts
        ids = pd.RangeIndex(sum(map(len, lengths)))
        if all(part is not None for part in labels):
            given = pd.Index.append(labels[0], labels[1:])
            ids = given if given.is_unique else ids
        vars(self).update(
            template=template,
            ids=ids,
            lengths=np.concatenate(lengths),
            word_counts=word_counts,
            shards=shards,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self):,} documents × {len(self.vocabulary):,} words, "
            f"{self.lengths.sum():,} tokens)"
        )

    @property
    def vocabulary(self) -> pd.Index:
        """The words."""
        return self.template.vocabulary

    @property
    def metadata(self) -> pd.DataFrame:
        """A table with no columns, since shards keep only their counts."""
        return pd.DataFrame(index=self.ids)

    def align(self, data: Any) -> Corpus:
        """Return new documents, read as these were and counted over this vocabulary."""
        if isinstance(data, ShardedCorpus):
            data.refuse()
        return self.template.align(data)

    def refuse(self, *_: Any) -> NoReturn:
        """Refuse a job that needs the documents in memory."""
        raise InputError(
            f"A {type(self).__name__} is read a part at a time, which only fitting LDA by "
            "method='vi' can do. For anything else, give documents in memory."
        )

    matrix, take = property(refuse), refuse

    def sum_over[T](self, job: Callable[[sp.csr_array], T], part: int, n_parts: int) -> T:
        """Return the sum, in order, of ``job`` over rows ``part::n_parts`` of every shard."""
        if self.shards is None:
            raise InputError(f"A saved fit does not keep a {type(self).__name__}'s documents.")
        return self._sum_over(job, slice(part, None, n_parts))

    @abstractmethod
    def _sum_over[T](self, job: Callable[[sp.csr_array], T], rows: slice) -> T: ...


class _Scratch:
    """Count matrices in an unnamed file, which goes when this object or the process does."""

    class _Place(NamedTuple):
        offset: int
        n_documents: int
        n_cells: int

    def __init__(self, file: IO[bytes], n_words: int) -> None:
        self.file, self.n_words = file, n_words
        self.places: list[_Scratch._Place] = []
        weakref.finalize(self, file.close)

    def append(self, matrix: sp.csr_array) -> None:
        self.places.append(self._Place(self.file.tell(), matrix.shape[0], matrix.nnz))
        self.file.write(
            np.concatenate([matrix.indptr, matrix.indices, matrix.data], dtype=np.int32).data
        )
        self.file.flush()

    def read(self, rows: slice) -> Iterator[sp.csr_array]:
        """Yield the rows of each matrix, mapping only one into memory at a time."""
        for offset, n_documents, n_cells in self.places:
            numbers = np.memmap(self.file, np.int32, "r", offset, n_documents + 1 + 2 * n_cells)
            starts, words, counts = np.split(
                np.asarray(numbers), [n_documents + 1, n_documents + 1 + n_cells]
            )
            matrix = sp.csr_array((n_documents, self.n_words), dtype=np.int32)
            matrix.indptr, matrix.indices, matrix.data = starts, words, counts
            yield matrix[np.arange(n_documents)[rows]]


def _scratch_file(folder: str | PathLike[str] | None) -> IO[bytes]:
    try:
        return tempfile.TemporaryFile(dir=folder)
    except OSError as error:
        raise InputError(f"Cannot keep a scratch file in {folder}: {error.strerror}.") from None


def _lines(path: str | PathLike[str], encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as lines:
        yield from lines


def _batches(documents: Any, encoding: str) -> Iterable[Any]:
    """Return the documents in pieces, each of which `Corpus` could take."""
    if isinstance(documents, str | PathLike):
        documents = _lines(documents, encoding)
    if is_block(documents):
        return [documents]
    if not isinstance(documents, Iterable) or isinstance(documents, dict):
        raise InputError(
            f"Expected a path or a stream of documents, not {type(documents).__name__}."
        )
    stream = iter(documents)
    head = [*islice(stream, 1)]
    stream = chain(head, stream)
    return stream if head and is_block(head[0]) else batched(stream, SHARD_DOCUMENTS)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class StreamedCorpus(ShardedCorpus):
    """A corpus too large for memory, kept on disk as counts, for LDA's ``method="vi"``.

    The documents are read once, and by the same rules as `Corpus`. Their counts go to a scratch
    file of 8 bytes for each non-zero cell, which is deleted along with this object.

    Parameters
    ----------
    documents
        The path of a text file, compressed or not, with one document on each line. Or any
        iterable: of texts, lists of words or lists of (id, count); or of blocks of documents, as
        count matrices, Series or DataFrames.
    folder
        Where to keep the scratch file, by default the system's temporary folder.
    encoding
        That of the file.
    **options
        ``text``, ``vocabulary``, ``tokenizer``, ``stop_words``, ``min_documents``, ``max_share``
        and ``max_words``, as for `Corpus`.

    Examples
    --------
    >>> StreamedCorpus(text for text in ["The cat sat on the mat.", "Dogs chase cats."])
    StreamedCorpus(2 documents × 6 words, 6 tokens)
    """

    def __init__(
        self,
        documents: Any,
        *,
        folder: str | PathLike[str] | None = None,
        encoding: str = "utf-8",
        **options: Any,
    ) -> None:
        chosen, sizes = Options.of(options), []
        with _scratch_file(folder) as first_reading:

            def tallies() -> Iterator[Any]:
                for batch in _batches(documents, encoding):
                    shard = count_shard(batch, chosen, f"the block from document {sum(sizes):,}")
                    pickle.dump(shard, first_reading)
                    sizes.append(shard.matrix.shape[0])
                    yield shard.tally()

            template = choose_vocabulary(tallies(), chosen)
            scratch = _Scratch(_scratch_file(folder), len(template.vocabulary))

            def rows() -> Iterator[Rows]:
                for _ in sizes:
                    shard = pickle.load(first_reading).over(template.vocabulary)
                    scratch.append(shard.matrix)
                    yield shard.rows()

            first_reading.seek(0)
            self._fill(template, rows(), scratch)

    def _gathered(self, rows: slice) -> Iterator[sp.csr_array]:
        waiting: list[sp.csr_array] = []
        for matrix in self.shards.read(rows):
            if sum(part.nnz for part in waiting) >= _CELLS_AT_A_TIME:
                yield sp.vstack(waiting, format="csr")
                waiting = []
            waiting.append(matrix)
        yield sp.vstack(waiting, format="csr")

    def _sum_over[T](self, job: Callable[[sp.csr_array], T], rows: slice) -> T:
        return reduce(add, map(job, self._gathered(rows)))
