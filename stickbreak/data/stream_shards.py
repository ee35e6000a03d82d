"""Shards: blocks of counts, each packed into one array from which any part is a single slice.

Every document of a corpus is dealt to one of `BUCKETS` buckets by its position alone, and a part is
a range of buckets. So a part holds the same documents however the corpus was cut into shards.
"""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import add
from os import PathLike
from typing import IO, NamedTuple

import numpy as np
import scipy.sparse as sp

from stickbreak.errors import InputError

BUCKETS = 64
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Piece(NamedTuple):
    """Some documents' counts, and their positions in the corpus."""

    rows: np.ndarray
    matrix: sp.csr_array


#: Turns pieces into a result that adds to those of other pieces.
type Job[T] = Callable[[Iterable[Piece]], T]


def pack(matrix: sp.csr_array, first: int = 0) -> np.ndarray:
    """Return as a shard the counts of the documents from position ``first`` on."""
    rows = first + np.arange(matrix.shape[0])
    # Multiples of the golden ratio spread evenly, whatever period the documents' order has.
    buckets = (rows * _GOLDEN_RATIO % 1 * BUCKETS).astype(np.uint8)
    order = np.argsort(buckets, kind="stable")
    edges, dealt = np.searchsorted(buckets[order], np.arange(BUCKETS + 1)), matrix[order]
    head = np.r_[matrix.shape[1], edges, rows[order]]
    return np.concatenate([head, dealt.indptr, dealt.indices, dealt.data], dtype=np.int32)


def unpack(shard: np.ndarray, part: range, share: int = 0, n_shares: int = 1) -> Piece:
    """Return a copy of one of ``n_shares`` shares of a shard's documents in ``part``."""
    edges, rest = shard[1 : BUCKETS + 2].tolist(), shard[BUCKETS + 2 :]
    rows, starts, cells = np.split(rest, [edges[-1], 2 * edges[-1] + 1])
    low, size = edges[part.start], edges[part.stop] - edges[part.start]
    first, end = (low + size * at // n_shares for at in (share, share + 1))
    words, counts = cells.reshape(2, -1)[:, starts[first] : starts[end]]
    arrays = (counts.copy(), words.copy(), starts[first : end + 1] - starts[first])
    return Piece(rows[first:end].copy(), sp.csr_array(arrays, (end - first, int(shard[0]))))


def sum_over[T](job: Job[T], shards: Iterable[np.ndarray], part: range, cores: int) -> T:
    """Return ``job``'s result for a part of the shards, worked out on ``cores`` threads."""

    def run(share: int) -> T:
        return job(unpack(shard, part, share, cores) for shard in shards)

    if cores == 1:
        return run(0)
    with ThreadPoolExecutor(cores) as threads:
        return reduce(add, threads.map(run, range(cores)))


def scratch_file(folder: str | PathLike[str] | None) -> IO[bytes]:
    """Open a file with no name, which goes when it is closed or the process ends."""
    try:
        return tempfile.TemporaryFile(dir=folder)
    except OSError as error:
        raise InputError(f"Cannot keep a scratch file in {folder}: {error.strerror}.") from None


class OnDisk:
    """Shards in a scratch file, of which only the one in use is mapped into memory."""

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        self._file = scratch_file(folder)
        self._places: list[tuple[int, int]] = []
        weakref.finalize(self, self._file.close)

    def append(self, shard: np.ndarray) -> None:
        """Write one more shard."""
        self._places.append((self._file.tell(), len(shard)))
        self._file.write(shard.data)
        self._file.flush()

    def __iter__(self) -> Iterator[np.ndarray]:
        for offset, size in self._places:
            yield np.asarray(np.memmap(self._file, np.int32, "r", offset, size))

    def sum_over[T](self, job: Job[T], part: range, cores: int) -> T:
        """Return ``job``'s result for a part of the corpus."""
        return sum_over(job, self, part, cores)
