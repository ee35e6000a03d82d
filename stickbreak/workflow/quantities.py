"""For each family, the numbers by which draws are checked and calibrated.

No numbering of clusters or topics changes them, and nor does the way that a sampler holds the
clusters that no row is in. Each family's function takes whichever variables there are, with draws
along their first axis, and looks closely at up to ``watched`` categories, rows or tokens.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from stickbreak.data.cells import show
from stickbreak.data.covariates import CovariateCounts
from stickbreak.diagnostics.foreign import Axes
from stickbreak.diagnostics.partitions import spaced
from stickbreak.diagnostics.ranks import LOG_LIKELIHOOD
from stickbreak.errors import InputError
from stickbreak.inference.enumeration_topics import tokens_of
from stickbreak.inference.mixture_pymc import draw_assignments
from stickbreak.models.hdp import HDP
from stickbreak.models.hierarchical import counts_of
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma
from stickbreak.results.hierarchical_draws import ShareDraws

type Values = dict[str, Array]
type Named = Iterator[tuple[str, Array]]

#: Cells in the largest temporary array.
_CELLS = 2**21
#: The tokens, spread over the corpus, that a topic model's log likelihood covers.
_MOST_TOKENS = 256


def _learned(model: Any) -> list[str]:
    names = ("alpha", "eta", "gamma")
    return [name for name in names if isinstance(getattr(model, name, None), Gamma)]


def _entries(name: str, values: Array, axes: Axes, watched: int) -> Named:
    """Yield some entries of a variable, from the first to the last, named by their labels."""
    flat = values.reshape(len(values), -1)
    for entry in np.unique(np.linspace(0, flat.shape[1] - 1, watched).astype(int)):
        places = zip(axes, np.unravel_index(entry, values.shape[1:]), strict=True)
        labels = [show(axis[k]) for axis, k in places if axis is not None and flat.shape[1] > 1]
        yield (f"{name}[{', '.join(labels)}]" if labels else name), flat[:, entry]


def _dirichlet_axes(model: Any, counts: Any) -> dict[str, Axes]:
    return {"p": (counts.categories,), "log_p": (counts.categories,)}


def _dirichlet(model: Any, counts: Any, values: Values, watched: int, rng: Any) -> Named:
    with np.errstate(divide="ignore"):
        log_p = values["log_p"] if "log_p" in values else np.log(values["p"])
    log_p = np.maximum(log_p, -1e300) if "log_p" in values else np.maximum(log_p, -745)
    yield from _entries("log_p", log_p, (counts.categories,), watched)
    yield LOG_LIKELIHOOD, log_p @ counts.matrix.sum(axis=0)


def _hierarchical_axes(model: Any, data: Any) -> dict[str, Axes]:
    categories = counts_of(data).categories
    axes: dict[str, Axes] = {"proportions": (categories,), "concentration": ()}
    if isinstance(data, CovariateCounts):
        axes["coefficients"] = (pd.Index(data.design.names), categories)
    return axes


def _hierarchical(model: Any, data: Any, values: Values, watched: int, rng: Any) -> Named:
    axes = _hierarchical_axes(model, data)
    for name in (name for name in axes if name in values):
        yield from _entries(name, values[name], axes[name], watched)
    if axes.keys() <= values.keys():
        shares, total = values["proportions"].astype(float), values["concentration"].astype(float)
        has_terms = "coefficients" in axes
        x = data.design.centred(data.covariates) if has_terms else np.zeros((len(data), 0))
        slopes = values["coefficients"] if has_terms else np.zeros((len(total), 0, 0))
        blocks = ShareDraws(shares, total, slopes).log_likelihoods(counts_of(data).matrix, x)
        yield LOG_LIKELIHOOD, np.sum([block.sum(axis=0) for _, block in blocks], axis=0)


def _mixture_axes(model: Any, data: Any) -> dict[str, Axes]:
    component, coords = model.component, model.component.coords(data)
    return (
        {"assignments": (data.rows,), "weights": (None,), "n_clusters": ()}
        | dict.fromkeys(_learned(model), ())
        | {name: (None, *map(coords.get, dims)) for name, dims in component.dims.items()}
        | {name: tuple(map(coords.get, dims)) for name, dims in component.shared_dims.items()}
    )


def _require_labels(assignments: Array, n_labels: set[int], what: str) -> Array:
    """Return assignments as integers, once it is certain that they index the other variables."""
    if len(n_labels) > 1:
        raise InputError(f"The variables differ in their number of {what}: {sorted(n_labels)}.")
    labels = assignments.astype(np.int64)
    if (labels != assignments).any():
        raise InputError(f"assignments must be whole numbers that name {what}.")
    if n_labels and not 0 <= labels.min() <= labels.max() < min(n_labels):
        raise InputError(
            f"assignments must number the {what} from 0 to {min(n_labels) - 1}. "
            "Subtract 1 from numbers that start at 1, as Stan's do."
        )
    return labels


def _distinct(labels: Array) -> Array:
    return 1 + np.count_nonzero(np.diff(np.sort(labels, axis=1), axis=1), axis=1)


def _pairs(labels: Array, items: Array, names: list[str]) -> Named:
    for (i, first), (j, second) in combinations(zip(items, names, strict=True), 2):
        yield f"{first} with {second}", labels[:, i] == labels[:, j]


def _batches(values: Values, cells_per_draw: int) -> Iterator[Values]:
    step = max(1, _CELLS // cells_per_draw)
    for first in range(0, len(next(iter(values.values()))), step):
        yield {name: array[first : first + step] for name, array in values.items()}


def _own_log_likelihood(component: Any, data: Any, values: Values) -> Array:
    """Return Σ_i log f(x_i | the parameters of row i's cluster) for each draw."""
    labels = values["assignments"]
    n_slots = values[next(iter(component.dims))].shape[1]
    used, own = np.unique(labels + n_slots * np.arange(len(labels))[:, None], return_inverse=True)
    parameters = {name: values[name][np.divmod(used, n_slots)] for name in component.dims}
    return component.log_density(data, parameters)[own, np.arange(len(data))].sum(axis=1)


def _mixture(model: Any, data: Any, values: Values, watched: int, rng: Any) -> Named:
    component, axes = model.component, _mixture_axes(model, data)
    for name in (*_learned(model), *component.shared_dims):
        if name in values:
            yield from _entries(name, values[name], axes[name], 2)
    slotted = {name: values[name] for name in ("weights", *component.dims) if name in values}
    n_slots = {array.shape[1] for array in slotted.values()}
    cells = len(data) * max(n_slots, default=1)
    if "assignments" in values or len(n_slots) > 1:
        labels = _require_labels(values.get("assignments", np.zeros(1)), n_slots, "clusters")
    elif len(slotted) > len(component.dims):
        whole = slotted | {"weights": np.maximum(values["weights"], 1e-300, dtype=float)}
        parts = [draw_assignments(model, data, some, rng) for some in _batches(whole, cells)]
        labels = np.concatenate(parts).astype(np.int64)
    else:
        if "n_clusters" in values:
            yield "n_clusters", values["n_clusters"]
        return

    rows = spaced(len(data), watched)
    names = [f"row {show(data.rows[row])}" for row in rows]
    if len(set(names)) < len(names):
        names = [f"row {row}" for row in rows]
    yield "n_clusters", _distinct(labels)
    yield from _pairs(labels, rows, names)
    for k in spaced(len(rows), max(1, watched // 4)):
        own, where = labels[:, rows[k]], f"of the cluster of {names[k]}"
        yield f"size {where}", (labels == own[:, None]).sum(axis=1)
        for name, array in slotted.items():
            entries = _entries(name, array[np.arange(len(own)), own], axes[name][1:], 2)
            yield from ((f"{entry} {where}", draws) for entry, draws in entries)
    if component.dims.keys() <= slotted.keys():
        batches = _batches(slotted | {"assignments": labels}, cells)
        parts = [_own_log_likelihood(component, data, some) for some in batches]
        yield LOG_LIKELIHOOD, np.concatenate(parts)


def _topic_axes(model: Any, corpus: Any) -> dict[str, Axes]:
    axes: dict[str, Axes] = {
        "assignments": (pd.RangeIndex(corpus.lengths.sum()),),
        "theta": (corpus.ids, None),
        "phi": (None, corpus.vocabulary),
    }
    axes |= dict.fromkeys(_learned(model), ())
    if isinstance(model, HDP):
        return axes | {"n_topics": ()}
    return axes | ({"alpha": (None,)} if "alpha" in axes else {})


def _word_fit(labels: Array, words: Array) -> float:
    """Return Σ n_kw log(n_kw / n_k), the log likelihood at the topics' own word frequencies."""
    cells = np.unique(labels * (words.max() + 1) + words, return_counts=True)[1]
    totals = np.unique(labels, return_counts=True)[1]
    return xlogy(cells, cells).sum() - xlogy(totals, totals).sum()


def _topic(model: Any, corpus: Any, values: Values, watched: int, rng: Any) -> Named:
    for name in (*_learned(model), "n_topics"):
        if name in values:
            total = values[name].reshape(len(values[name]), -1).sum(axis=1)
            yield (name if values[name].ndim == 1 else f"total {name}"), total
    documents, words = tokens_of(corpus)
    if "assignments" in values and len(words):
        labels = _require_labels(values["assignments"], set(), "topics")
        tokens = spaced(len(words), watched)
        names = [f"token {i} ({show(corpus.vocabulary[words[i]])})" for i in tokens]
        yield "topics in use", _distinct(labels)
        yield from _pairs(labels, tokens, names)
        if len(words) > 2 * watched:
            yield "fit of words to topics", np.array([_word_fit(z, words) for z in labels]).round(6)
    if not {"theta", "phi"} <= values.keys():
        return
    theta, phi = values["theta"], values["phi"]
    _require_labels(np.zeros(1), {theta.shape[2], phi.shape[1]}, "topics")

    def chance(document: int, word: int) -> Array:
        return np.einsum("sk,sk->s", theta[:, document], phi[:, :, word], dtype=float)

    count = max(2, watched // 2)
    for d, w in zip(spaced(len(corpus), count), spaced(phi.shape[2], count), strict=False):
        name = f"P({show(corpus.vocabulary[w])} | document {show(corpus.ids[d])})"
        yield name, chance(d, w)
    for d in sorted({0, len(corpus) - 1}):
        name = f"topic overlap of documents {show(corpus.ids[0])} and {show(corpus.ids[d])}"
        yield name, np.einsum("sk,sk->s", theta[:, 0], theta[:, d], dtype=float)
    tokens = spaced(len(words), _MOST_TOKENS)[: len(words)]
    logs = [np.log(np.maximum(chance(documents[i], words[i]), 1e-30)) for i in tokens]
    yield LOG_LIKELIHOOD, sum(logs, np.zeros(len(theta))).round(4)


class _Family(NamedTuple):
    axes: Callable[[Any, Any], dict[str, Axes]]
    quantities: Callable[[Any, Any, Values, int, np.random.Generator], Named]


_FAMILIES = {
    "dirichlet": _Family(_dirichlet_axes, _dirichlet),
    "hierarchical": _Family(_hierarchical_axes, _hierarchical),
    "mixture": _Family(_mixture_axes, _mixture),
    "topic": _Family(_topic_axes, _topic),
}


def variables_of(model: Any, data: Any) -> dict[str, Axes]:
    """Return the variables that draws of a resolved model may have, with their axes."""
    return _FAMILIES[model.family].axes(model, data)


def quantities_of(
    model: Any, data: Any, values: Values, watched: int, rng: np.random.Generator
) -> Values:
    """Return label-free quantities as (chain, draw), from variables shaped (chain, draw, ...)."""
    known = {name: values[name] for name in variables_of(model, data) if name in values}
    shape = next(iter(known.values())).shape[:2]
    flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in known.items()}
    named = _FAMILIES[model.family].quantities(model, data, flat, watched, rng)
    found = {name: draws.reshape(shape).astype(float) for name, draws in named}
    if not found:
        needed = "theta and phi" if model.family == "topic" else "weights and every parameter"
        raise InputError(
            f"Draws of {', '.join(known)} alone cannot be checked. They need assignments, or "
            f"{needed}, out of {', '.join(variables_of(model, data))}. var_names renames yours."
        )
    return found
