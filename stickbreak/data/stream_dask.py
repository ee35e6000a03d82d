"""A corpus whose shards live on Dask workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import batched
from operator import add
from typing import Any

import scipy.sparse as sp

from stickbreak.data.stream import ShardedCorpus
from stickbreak.data.stream_shards import Options, Shard, choose_vocabulary, count_shard, is_block
from stickbreak.errors import InputError

#: How many results a worker adds up at once, on their way back.
_FAN_IN = 8


def is_dask_collection(data: Any) -> bool:
    """Say whether ``data`` is a Dask collection or a list of them, without importing Dask."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return hasattr(first, "__dask_graph__")


def _partitions(collection: Any) -> list[Any]:
    """Return one delayed block of whole documents for each partition."""
    if isinstance(collection, list | tuple):
        return list(collection)
    if not hasattr(collection, "rechunk"):
        return list(collection.to_delayed()) if hasattr(collection, "to_delayed") else [collection]
    if collection.ndim != 2:
        raise InputError(f"A Dask array must be documents × words, not {collection.ndim}-D.")
    return list(collection.rechunk({1: -1}).to_delayed().ravel())


def _count_partition(options: Options, number: int, partition: Any) -> Shard:
    if not is_block(partition):
        partition = list(partition)
        if partition and all(map(sp.issparse, partition)):
            partition = sp.vstack(partition)
    return count_shard(partition, options, f"partition {number}")


def _visit(job: Callable[[sp.csr_array], Any], rows: slice, shard: Shard) -> Any:
    return job(shard.matrix[rows])


def _total(*results: Any) -> Any:
    return reduce(add, results)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class DaskCorpus(ShardedCorpus):
    """A corpus counted and kept on Dask's workers, for LDA's ``method="vi"``.

    ``sb.fit`` makes one from any Dask collection. Make it yourself to set options, or to fit
    several models without counting again. Dask rebuilds a lost worker's shards from the
    collection, which it cannot do for data that was scattered.

    Parameters
    ----------
    collection
        A bag of texts, lists of words or sparse matrices; a Series or DataFrame of texts; an array
        of counts with dense or sparse chunks; or a list of delayed blocks of documents.
    **options
        ``text``, ``vocabulary``, ``tokenizer``, ``stop_words``, ``min_documents``, ``max_share``
        and ``max_words``, as for `Corpus`.
    """

    def __init__(self, collection: Any, **options: Any) -> None:
        if not is_dask_collection(collection):
            raise InputError(f"Expected a Dask collection, not {type(collection).__name__}.")
        from dask import compute, delayed, persist

        chosen = Options.of(options)
        counted = persist(
            *(
                delayed(partial(_count_partition, chosen, number))(partition)
                for number, partition in enumerate(_partitions(collection))
            )
        )
        template = choose_vocabulary(compute(*(shard.tally() for shard in counted)), chosen)
        restrict = delayed(partial(Shard.over, vocabulary=template.vocabulary))
        shards = persist(*map(restrict, counted))
        self._fill(template, compute(*(shard.rows() for shard in shards)), shards)

    def _sum_over[T](self, job: Callable[[sp.csr_array], T], rows: slice) -> T:
        import dask

        # The job is part of each task, so the shard is its only dependency and decides its place.
        results = [*map(dask.delayed(partial(_visit, job, rows)), self.shards)]
        while len(results) > 1:
            results = [dask.delayed(_total)(*group) for group in batched(results, _FAN_IN)]
        # The topics have to travel at every step, however large they are.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return results[0].compute()
