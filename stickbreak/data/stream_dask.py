"""Shards that are counted and kept on Dask's workers. Dask is imported only when it is used."""

import sys
from collections.abc import Iterator
from functools import partial, reduce
from itertools import accumulate
from operator import add, itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from stickbreak.data.corpus import Corpus
from stickbreak.data.stream_counting import (
    Counted,
    Options,
    Totals,
    choose_vocabulary,
    count_block,
    join_totals,
)
from stickbreak.data.stream_shards import Job, sum_over
from stickbreak.data.stream_sources import is_block
from stickbreak.errors import InputError


def is_dask_collection(data: Any) -> bool:
    """Say whether ``data`` is a Dask collection or a list of them."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(first)


def current_client() -> Any:
    """Return the client of the cluster in use, or None if there is none."""
    try:
        return sys.modules["distributed"].get_client()
    except KeyError, ValueError:
        return None


def _partitions(collection: Any) -> list[Any]:
    """Return one delayed block of whole documents for each partition."""
    if isinstance(collection, list | tuple):
        return list(collection)
    if not hasattr(collection, "rechunk"):
        return list(collection.to_delayed()) if hasattr(collection, "to_delayed") else [collection]
    if collection.ndim != 2:
        raise InputError(f"A Dask array must be documents × words, not {collection.ndim}-D.")
    return list(collection.rechunk({1: -1}).to_delayed().ravel())


def _as_block(partition: Any) -> Any:
    if is_block(partition) or isinstance(partition, str):
        return partition
    items = list(partition)
    return sp.vstack(items) if items and all(map(sp.issparse, items)) else items


def local_blocks(collection: Any) -> Iterator[Any]:
    """Compute the partitions one at a time, in this process."""
    return (_as_block(part.compute(scheduler="sync")) for part in _partitions(collection))


def _count(options: Options, number: int, partition: Any) -> Counted:
    return count_block(options, f"partition {number}", _as_block(partition))


def _visit[T](job: Job[T], part: range, threads: int, *shards: np.ndarray) -> T:
    return sum_over(job, shards, part, threads)


class OnWorkers:
    """Shards as futures. Dask remembers how each was made, and remakes those of a lost worker."""

    def __init__(self, client: Any, shards: list[Any]) -> None:
        self._client, self._shards = client, shards

    def _share_out(self, threads: dict[str, int]) -> dict[str, list[Any]]:
        """Leave each shard with a worker that has it, unless that one has more than its share."""
        holders, strays = self._client.who_has(self._shards), list[Any]()
        groups: dict[str, list[Any]] = {worker: [] for worker in sorted(threads)}

        def load(worker: str) -> float:
            return len(groups[worker]) / threads[worker]

        fair = len(self._shards) / sum(threads.values())
        for shard in self._shards:
            free = [w for w in holders.get(shard.key, ()) if w in groups and load(w) < fair]
            (groups[min(free, key=load)] if free else strays).append(shard)
        for shard in strays:
            groups[min(groups, key=load)].append(shard)
        return {worker: shards for worker, shards in groups.items() if shards}

    def sum_over[T](self, job: Job[T], part: range, cores: int) -> T:
        """Return ``job``'s result for a part of the corpus, from one task on each worker."""
        import dask

        if self._client.status == "closed":
            raise InputError("This corpus was kept on a Dask cluster whose client is closed.")
        while not (threads := self._client.nthreads()):
            self._client.wait_for_workers(1)
        # The job holds the topics, which have to travel however large they are.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            results = [
                self._client.submit(
                    partial(_visit, job, part, threads[worker]),
                    *shards,
                    workers=[worker],
                    allow_other_workers=True,
                    pure=False,
                )
                for worker, shards in self._share_out(threads).items()
            ]
        return reduce(add, self._client.gather(results))


def spread(client: Any, collection: Any, options: Options) -> tuple[Corpus, Totals, OnWorkers]:
    """Count each partition on a worker and leave its shard there. Only totals come back."""
    from dask import delayed

    counted = client.compute(
        [
            delayed(partial(_count, options, number))(partition)
            for number, partition in enumerate(_partitions(collection))
        ]
    )
    sizes: list[int] = []

    def summaries() -> Iterator[Any]:
        for future in client.map(Counted.summary, counted):
            sizes.append((summary := future.result()).n_rows)
            yield summary

    template = choose_vocabulary(summaries(), options)
    words = delayed(template.vocabulary, traverse=False)
    finished = [
        delayed(Counted.finish)(block, words, first)
        for block, first in zip(counted, accumulate(sizes, initial=0), strict=False)
    ]
    futures = client.compute([delayed(itemgetter(k))(x) for k in (0, 1) for x in finished])
    totals = join_totals(future.result() for future in futures[len(sizes) :])
    return template, totals, OnWorkers(client, futures[: len(sizes)])
