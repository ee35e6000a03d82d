"""The exact posterior of a mixture on a few rows, by listing every partition of them.

    p(partition | x) ∝ p(partition) Π_clusters p(the cluster's rows)

Given the partition, the concentration, the weights and each cluster's parameters are independent
of the rest, and are drawn from their conditionals.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stickbreak.components import operations as op
from stickbreak.components.gaussian import Gaussian
from stickbreak.components.reference import refer
from stickbreak.errors import InputError
from stickbreak.inference.enumeration import (
    Enumeration,
    ExactSampler,
    draw_chains,
    exact_defaults,
)
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.models.mixture import Mixture
from stickbreak.processes.compiled import Array, kernel
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Gamma
from stickbreak.processes.restaurant import partition_log_law

#: Twelve rows have 4,213,597 partitions, and thirteen have 27,644,437.
MOST_ROWS = 12
#: A learned concentration is summed over this many cells, evenly spaced in its logarithm.
_CELLS = 4096
#: Slots in the state that draws parameters, which bounds its memory.
_SLOTS = 256


def why_not_exact(model: Mixture, data: Any) -> str | None:
    """Say why a resolved mixture's posterior cannot be enumerated, or return None if it can."""
    component = model.component
    name = type(component).__name__
    if not component.conjugate:
        return f"{name} is not conjugate"
    if len(data) > MOST_ROWS:
        return f"enumeration takes at most {MOST_ROWS} rows, and the data has {len(data):,}"
    if learned := list(component.shared_dims):
        example = ", ".join(f"{setting}=..." for setting in learned)
        return f"enumeration needs the component's prior fixed, as in {name}({example})"
    if isinstance(component, Gaussian) and any(component.rounding):
        return "enumeration cannot integrate over the intervals of rounded values"
    if isinstance(component, Gaussian) and np.isnan(data.values).any():
        return "enumeration cannot integrate over gaps in Gaussian rows"
    return None


def _partitions(n_rows: int, most_clusters: int) -> Array:
    """Return every partition as (partition, row), with clusters numbered as they first appear."""
    labels = np.zeros((1, 1), np.int8)
    for _ in range(1, n_rows):
        choices = np.minimum(labels.max(axis=1).astype(int) + 2, most_clusters)
        own = np.arange(choices.sum()) - np.repeat(choices.cumsum() - choices, choices)
        labels = np.column_stack([labels.repeat(choices, axis=0), own.astype(np.int8)])
    return labels


def _subsets(labels: Array, cluster: int) -> Array:
    """Return the rows of one cluster in each partition, as the bits of an integer."""
    return (labels == cluster) @ (1 << np.arange(labels.shape[1], dtype=np.uint16))


def _members(subsets: Array, n_rows: int) -> Array:
    return (subsets[..., None] >> np.arange(n_rows)) & 1 == 1


@kernel
def _visit_clusters(state: Any, rng: np.random.Generator, members: Array, out: Array) -> None:
    """Give each slot its members, find their log marginal likelihood, and draw its parameters."""
    state = refer(state)
    for slot in range(len(members)):
        for row in range(members.shape[1]):
            if members[slot, row]:
                op.add_row(state, slot, row, 1.0)
        op.refresh(state, slot)
        out[slot] = op.log_marginal(state, slot)
        op.draw_cluster(state, rng, slot)


def _clusters(
    model: Mixture, data: Any, members: Array, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """Return the log marginal likelihood, and a draw of the parameters, of each set of rows."""
    log_marginals, parts = np.empty(len(members)), []
    for first in range(0, len(members), _SLOTS):
        some = members[first : first + _SLOTS]
        state = model.component.new_state(data, len(some))
        op.for_state(_visit_clusters, state)(state, rng, some, log_marginals[first:])
        parts.append(model.component.parameters(state, np.arange(len(some))))
    return log_marginals, {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}


class _Cells(NamedTuple):
    """A concentration's prior, in cells: each one's middle, and the prior mass above each edge."""

    middles: Array
    above: Array


@lru_cache(maxsize=8)
def _cells(prior: float | Gamma) -> _Cells:
    """Cover the posterior of α. No partition's probability grows faster than α^MOST_ROWS."""
    if not isinstance(prior, Gamma):
        return _Cells(np.array([prior]), np.array([1.0, 0.0]))
    high = special.gammainccinv(prior.shape + MOST_ROWS, 1e-16)
    low = max(special.gammaincinv(prior.shape, 1e-16), 1e-14 * min(prior.rate, 1))
    edges = np.geomspace(low, high, _CELLS + 1)
    above = np.r_[1, special.gammaincc(prior.shape, edges[1:])]
    return _Cells(np.sqrt(edges[:-1] * edges[1:]) / prior.rate, above)


@kernel
def _fill_log_priors(sizes: Array, alphas: Array, discounts: Array, out: Array) -> None:
    for cell in range(len(alphas)):
        out[cell] = partition_log_law(sizes, alphas[cell], discounts[cell])


def _discounts(model: Mixture, alphas: Array) -> Array:
    """Return Pitman-Yor's d for each α. A finite mixture is the case d = −α/K."""
    if n_components := model.process["n_components"]:
        return -alphas / n_components
    return np.full(len(alphas), model.process["discount"])


def _log_prior_by_cell(model: Mixture, labels: Array) -> Array:
    """Return log p(partition, α in the cell) for one partition."""
    alphas, above = _cells(model.concentration)
    out = np.empty(len(alphas))
    _fill_log_priors(np.bincount(labels).astype(float), alphas, _discounts(model, alphas), out)
    return out + np.log(np.maximum(-np.diff(above), 1e-300))


def _shapes(labels: Array) -> tuple[Array, Array]:
    """Group partitions by their clusters' sizes. Return one of each group, and each one's group."""
    key, n_rows = np.zeros(len(labels), np.int64), labels.shape[1]
    digits = np.r_[0, (n_rows + 1) ** np.arange(n_rows)]
    for cluster in range(labels.max() + 1):
        key += digits[np.bitwise_count(_subsets(labels, cluster))]
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return labels[first], group


def enumerate_partitions(model: Mixture, data: Any) -> Enumeration:
    """Return every partition of the rows with its posterior probability."""
    data = model.prepare(data)
    model = model.resolve(data)
    if reason := why_not_exact(model, data):
        raise InputError(f"method='exact' does not apply: {reason}. method='gibbs' does.")
    labels = _partitions(len(data), model.process["n_components"] or len(data))
    examples, group = _shapes(labels)
    log_joint = np.array([special.logsumexp(_log_prior_by_cell(model, z)) for z in examples])[group]
    members = _members(np.arange(1, 2 ** len(data)), len(data))
    log_marginals = np.r_[0, _clusters(model, data, members, np.random.default_rng(0))[0]]
    for cluster in range(labels.max() + 1):
        log_joint += log_marginals[_subsets(labels, cluster)]
    return Enumeration.of(labels, log_joint)


def _draw_alpha(model: Mixture, labels: Array, rng: np.random.Generator) -> Array:
    """Draw α given each partition: a cell, and then a place within it by the prior."""
    prior = model.concentration
    if not isinstance(prior, Gamma):
        return np.full(len(labels), prior)
    examples, group = _shapes(labels)
    cell, above = np.empty(len(labels), int), _cells(prior).above
    for index, example in enumerate(examples):
        chances = special.softmax(_log_prior_by_cell(model, example))
        cell[group == index] = rng.choice(_CELLS, np.sum(group == index), p=chances)
    tail = above[cell] + rng.random(len(cell)) * (above[cell + 1] - above[cell])
    return np.maximum(special.gammainccinv(prior.shape, tail) / prior.rate, 1e-100)


def _draw_weights(
    model: Mixture, sizes: Array, alpha: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw (w_1, …, w_k, rest) ~ Dir(n_1 − d, …, n_k − d, α + k d), with 0 for the padding."""
    discount, occupied = _discounts(model, alpha), np.count_nonzero(sizes, axis=1)
    rest = np.where(occupied == model.process["n_components"], 0, alpha + occupied * discount)
    shapes = np.column_stack([np.where(sizes > 0, sizes - discount[:, None], 0), rest])
    weights = draw_dirichlet(np.maximum(shapes, 1e-200), random_seed=rng)
    return np.where(sizes > 0, np.maximum(weights[:, :-1], 1e-300), 0), weights[:, -1]


def _draw(
    model: Mixture, data: Any, partitions: Enumeration, rng: np.random.Generator, count: int
) -> dict[str, Array]:
    labels = partitions.draw(rng, count)
    members = labels[:, None, :] == np.arange(labels.max() + 1)[:, None]
    sizes, alpha = members.sum(axis=2), _draw_alpha(model, labels, rng)
    weights, rest = _draw_weights(model, sizes, alpha, rng)
    live = sizes > 0
    parameters = _clusters(model, data, members[live], rng)[1]
    own = np.where(members[live], model.component.log_density(data, parameters), 0)
    values = {
        "assignments": labels.astype(np.int8),
        "sizes": sizes,
        "weights": weights,
        "rest": rest,
        "n_clusters": live.sum(axis=1),
        "log_likelihood": np.bincount(np.nonzero(live)[0], own.sum(axis=1)),
    }
    for name, drawn in parameters.items():
        values[name] = np.zeros((*live.shape, *drawn.shape[1:]))
        values[name][live] = drawn
    return values | ({"alpha": alpha} if isinstance(model.concentration, Gamma) else {})


def exact_sampler(model: Mixture, data: Any) -> ExactSampler:
    """Return a source of independent posterior draws, for a resolved model and prepared data."""
    return partial(_draw, model, data, enumerate_partitions(model, data))


def _run(model: Mixture, data: Any, settings: Settings) -> Draws:
    partitions = enumerate_partitions(model, data)
    draw = partial(_draw, model, data, partitions)
    values = draw_chains(draw, settings)
    traces = {"log_likelihood": values.pop("log_likelihood")}
    traces |= {name: values[name] for name in ("alpha", "n_clusters") if name in values}
    extras = {"log_marginal_likelihood": partitions.log_marginal_likelihood}
    return Draws(values, traces, extras=extras)


EXACT = Runner(_run, exact_defaults)
