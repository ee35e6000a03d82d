"""From a mixture's unaligned draws to one numbered set of clusters.

The clusters are those of the representative partition. In each draw, a slot joins the cluster
that holds most of its rows, so a cluster that the draw splits in two gets both halves. Slots with
no rows, and the mass that has no slot, go to ``other``.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stickbreak.diagnostics.partitions import distances, overlaps, prune, representative, spaced
from stickbreak.diagnostics.relabel import align, by_size, match
from stickbreak.processes.compiled import Array
from stickbreak.results.mixture_draws import Mixtures

#: Past this many rows, the partition is searched for on a sample of about half as many.
SEARCH_ROWS = 2_000
#: The rows that every cluster of one draw gives to that sample, however small its share.
_ROWS_FROM_EACH = 20
_CELLS = 2**22


class Clusters(NamedTuple):
    """The representative partition, and how each draw's slots relate to it.

    Attributes
    ----------
    labels
        The cluster of each row.
    cluster_of
        The cluster of each (draw, slot). ``other`` is numbered ``n_clusters``.
    host
        For each (draw, cluster), the slot that holds most of the cluster's rows.
    distance
        Each draw's variation of information from the partition.
    """

    labels: Array
    cluster_of: Array
    host: Array
    distance: Array

    @property
    def n_clusters(self) -> int:
        """The number of clusters, not counting ``other``."""
        return self.host.shape[1]


def find_clusters(
    mixtures: Mixtures, data: Any, n_components: int | None, rng: np.random.Generator
) -> Clusters:
    """Return the clusters of a mixture with ``n_components``, or None if it has no bound."""
    rows, multiplicity = _sample_rows(mixtures.values["assignments"][-1], rng)
    assignments = mixtures.values["assignments"][:, rows]
    labels = representative(assignments, multiplicity)
    labels = prune(assignments, multiplicity, labels, n_components or np.inf)
    clusters = _relate(mixtures, assignments, labels, multiplicity)
    if n_components is not None:
        full = np.flatnonzero(mixtures.values["n_clusters"] == n_components)
        if len(full) > len(mixtures) / 2:
            clusters = _one_for_one(mixtures, assignments, clusters, full[-1])
    if len(rows) < len(data):
        clusters = _label_every_row(mixtures, data, clusters, rows)
    return clusters


def _sample_rows(assignments: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sample rows from each cluster of one draw. Return them, and the rows that each stands for."""
    if len(assignments) <= SEARCH_ROWS:
        return np.arange(len(assignments)), np.ones(len(assignments), np.int64)
    rows, multiplicity = [], []
    for members in np.split(
        np.argsort(assignments, kind="stable"), np.bincount(assignments).cumsum()[:-1]
    ):
        if size := len(members):
            count = min(size, max(_ROWS_FROM_EACH, SEARCH_ROWS * size // (2 * len(assignments))))
            rows.append(rng.choice(members, count, replace=False))
            multiplicity.append(np.diff(np.arange(count + 1) * size // count))
    order = np.argsort(np.concatenate(rows))
    return np.concatenate(rows)[order], np.concatenate(multiplicity)[order]


def _relate(mixtures: Mixtures, assignments: Array, labels: Array, multiplicity: Array) -> Clusters:
    """Compare every draw with the partition."""
    shape = (mixtures.weights.shape[1], int(labels.max()) + 1)
    step = max(1, _CELLS // max(shape[0] * shape[1], len(labels)))
    parts = []
    for first in range(0, len(assignments), step):
        tables = overlaps(assignments[first : first + step], labels, multiplicity, shape)
        cluster_of = np.where(tables.any(axis=2), tables.argmax(axis=2), shape[1])
        parts.append((cluster_of, tables.argmax(axis=1), distances(tables)))
    return Clusters(labels, *map(np.concatenate, zip(*parts, strict=True)))


def _one_for_one(
    mixtures: Mixtures, assignments: Array, clusters: Clusters, pivot: int
) -> Clusters:
    """Give each component of a finite mixture that uses them all a cluster of its own.

    Components that overlap keep their own parameters, even where the partition joins their rows.
    """
    n_draws, n_slots = mixtures.weights.shape
    rows = spaced(len(clusters.labels), max(100, _CELLS // (n_draws * n_slots)))
    seated = (assignments[:, None, rows] == np.arange(n_slots)[:, None]).astype(np.float32)
    order = align(seated, seated[pivot, mixtures.values["sizes"][pivot] > 0])
    draws = np.arange(n_draws)[:, None]
    weights = mixtures.weights[draws, order]

    shared = np.zeros((clusters.n_clusters, order.shape[1]))
    ones = np.ones(len(clusters.labels), np.int64)
    for s in spaced(n_draws, 50):
        shared += overlaps(assignments[[s]], clusters.labels, ones, (n_slots, len(shared)))[
            0, order[s]
        ].T
    named = match(shared)
    by_weight = by_size(weights.mean(axis=0))
    numbering = np.concatenate([named, by_weight[~np.isin(by_weight, named)]])
    order, weights = order[:, numbering], weights[:, numbering]

    cluster_of = np.full((n_draws, n_slots), len(numbering))
    cluster_of[draws, order] = np.arange(len(numbering))
    host = np.where(weights > 0, order, mixtures.weights.argmax(axis=1)[:, None])
    return clusters._replace(cluster_of=cluster_of, host=host)


def _label_every_row(mixtures: Mixtures, data: Any, clusters: Clusters, sample: Array) -> Clusters:
    """Extend the partition of a ``sample`` of rows: each row takes its most probable cluster.

    The draw nearest to the partition settles the rows that it is sure of, and more draws the rest.
    """
    count = clusters.n_clusters
    named = int(clusters.labels.max()) + 1
    target = np.where(clusters.cluster_of < named, clusters.cluster_of, named)

    def chances(draws: Array, rows: Any) -> Array:
        return mixtures.take(draws).membership(rows, target[draws], named + 1, new=False)[:, :-1]

    first = chances(clusters.distance.argmin(keepdims=True), data)
    labels = first.argmax(axis=1)
    doubtful = np.flatnonzero(first[np.arange(len(labels)), labels] < 0.95)
    if len(doubtful):
        draws = spaced(len(mixtures), int(np.clip(100_000 // len(doubtful), 4, 50)))
        labels[doubtful] = chances(draws, data.take(doubtful)).argmax(axis=1)
    # A cluster that no row finds most probable keeps the rows that the search gave it.
    while (lost := np.bincount(labels, minlength=named)[clusters.labels] == 0).any():
        labels[sample[lost]] = clusters.labels[lost]

    order = by_size(np.bincount(labels, minlength=count))
    number = np.append(np.argsort(order), count)
    return Clusters(
        number[labels], number[clusters.cluster_of], clusters.host[:, order], clusters.distance
    )


def pool(mixtures: Mixtures, clusters: Clusters) -> dict[str, Array]:
    """Return ``weights`` and each parameter as (draw, cluster, ...), with ``other`` last.

    A cluster's parameters are its slots' average by weight. If it has no slot in a draw, its
    weight is 0 and its parameters are those of its host. ``other`` has no parameters of its own,
    so it shows those of the whole mixture.
    """
    n_draws, n_slots = mixtures.weights.shape
    width = clusters.n_clusters + 1
    draw, slot = np.nonzero(mixtures.weights > 0)
    mass, cluster = mixtures.weights[draw, slot].astype(float), clusters.cluster_of[draw, slot]
    weights = np.bincount(draw * width + cluster, mass, n_draws * width).reshape(n_draws, width)
    weights[:, -1] += mixtures.values["rest"]

    named = cluster < width - 1
    absent_draw, absent = np.nonzero(weights[:, :-1] == 0)
    links = [
        (draw[named], cluster[named], slot[named], mass[named]),
        (absent_draw, absent, clusters.host[absent_draw, absent], np.ones(len(absent))),
        (draw[named], np.full(named.sum(), width - 1), slot[named], mass[named]),
    ]
    draw, cluster, slot, mass = map(np.concatenate, zip(*links, strict=True))
    target, source = draw * width + cluster, draw * n_slots + slot
    share = mass / np.bincount(target, mass)[target]

    def average(values: Array, positions: Array) -> Array:
        matrix = sparse.csr_array((share, (target, positions)), (n_draws * width, len(values)))
        return matrix.astype(values.dtype) @ values

    pooled = {"weights": weights}
    for name in mixtures.component.dims:
        values = mixtures.values[name]
        flat = average(values.reshape(n_draws * n_slots, -1), source)
        pooled[name] = flat.reshape(n_draws, width, *values.shape[2:])

    # By the law of total variance, a pooled spread also holds the distance between its means.
    if "mean" in pooled:
        gaps = mixtures.values["mean"][draw, slot] - pooled["mean"][draw, cluster]
        each, shape = np.arange(len(gaps)), pooled["mean"].shape
        if "variance" in pooled:
            pooled["variance"] += average(gaps**2, each).reshape(shape)
        if "covariance" in pooled:
            for column, gap in enumerate(gaps.T):
                pooled["covariance"][:, :, column] += average(gap[:, None] * gaps, each).reshape(
                    shape
                )
    return pooled
