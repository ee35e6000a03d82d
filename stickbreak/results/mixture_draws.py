"""A mixture's raw draws, evaluated at rows: densities, memberships and replicated data.

Each draw is a whole mixture, p(x) = Σ_j w_j f(x | θ_j) + rest · ∫ f(x | θ) p(θ) dθ, whose slots j
mean nothing from one draw to the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stickbreak.components.base import Component, Parameters
from stickbreak.diagnostics.partitions import spaced
from stickbreak.processes.compiled import Array

#: Draws × slots × rows evaluated at a time.
_CELLS = 2**21
#: The fewest rows in a block, so that setting up the clusters is a small part of the work.
_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Draws of a mixture, with the chains laid end to end along the first axis of ``values``."""

    component: Component
    values: dict[str, Array]

    @classmethod
    def of(cls, component: Component, values: dict[str, Array]) -> Mixtures:
        """Join the chains of a runner's ``values``."""
        return cls(component, {name: v.reshape(-1, *v.shape[2:]) for name, v in values.items()})

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def weights(self) -> Array:
        """The weight of each slot, (draw, slot). It is 0 where a draw does not use the slot."""
        return self.values["weights"]

    def take(self, draws: Any) -> Mixtures:
        """Return some of the draws."""
        return Mixtures(self.component, {name: v[draws] for name, v in self.values.items()})

    def usual(self, n_rows: int) -> Array:
        """Return the draws that predictions average over, for a fit to ``n_rows`` rows.

        More rows make a tighter posterior, which fewer draws describe. The choice does not depend
        on the rows to predict, so a row's score is the same in any company.
        """
        return spaced(len(self), int(np.clip(2_000_000 // n_rows, 16, 1_000)))

    def _shared(self) -> Parameters:
        return {name: self.values[name] for name in self.component.shared_dims}

    def log_terms(self, data: Any) -> Array:
        """Return log w_j f(x_i | θ_j) as (draw, slot, row), with the rest as one more slot."""
        live, rest = self.weights > 0, self.values["rest"]
        terms = np.full((len(self), live.shape[1] + 1, len(data)), -np.inf)
        parameters = {name: self.values[name][live] for name in self.component.dims}
        log_densities = self.component.log_density(data, parameters)
        log_densities += np.log(self.weights[live])[:, None]
        terms[:, :-1][live] = log_densities
        if rest.any():
            with np.errstate(divide="ignore"):
                terms[:, -1] = np.log(rest)[:, None]
            terms[:, -1] += self.component.log_unoccupied(data, self._shared())
        return terms

    def _blocks(self, data: Any) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Yield blocks of draws and rows, with P(slot | row, draw) and log p(row | draw)."""
        slots = self.weights.shape[1] + 1
        n_rows = min(len(data), max(_BLOCK_ROWS, _CELLS // (8 * slots * len(self))))
        n_draws = max(1, _CELLS // (slots * n_rows))
        for start in range(0, len(data), n_rows):
            rows = slice(start, min(start + n_rows, len(data)))
            block = data.take(np.arange(rows.start, rows.stop))
            for first in range(0, len(self), n_draws):
                draws = slice(first, first + n_draws)
                terms = self.take(draws).log_terms(block)
                largest = np.maximum(terms.max(axis=1, keepdims=True), -1e300)
                terms -= largest
                # The floor keeps exp off its slow path for results that underflow.
                np.exp(np.maximum(terms, -600, out=terms), out=terms)
                total = terms.sum(axis=1, keepdims=True)
                terms /= total
                yield draws, rows, terms, (largest + np.log(total))[:, 0]

    def log_likelihood(self, data: Any) -> Array:
        """Return log p(row | draw) as (draw, row)."""
        result = np.empty((len(self), len(data)))
        for draws, rows, _, log_density in self._blocks(data):
            result[draws, rows] = log_density
        return result

    def score(self, data: Any) -> Array:
        """Return the log of each row's density averaged over the draws."""
        total = np.full(len(data), -np.inf)
        for _, rows, _, log_density in self._blocks(data):
            total[rows] = np.logaddexp(total[rows], _log_total(log_density))
        return total - np.log(len(self))

    def membership(self, data: Any, cluster_of: Array, n_clusters: int, new: bool) -> Array:
        """Return (row, cluster) probabilities, given the cluster of each (draw, slot).

        The last cluster takes the rest. A fitted row has already shaped the draws, so they count
        equally. For a ``new`` row each counts in proportion to the density that it gives the row.
        """
        cluster_of = np.pad(cluster_of, ((0, 0), (0, 1)), constant_values=n_clusters - 1)
        result = np.zeros((len(data), n_clusters))
        seen = np.full(len(data), -np.inf)
        for draws, rows, shares, log_density in self._blocks(data):
            if new:
                total = np.logaddexp(seen[rows], _log_total(log_density))
                result[rows] *= np.exp(seen[rows] - total)[:, None]
                shares *= np.exp(log_density - total)[:, None]
                seen[rows] = total
            indicator = np.eye(n_clusters)[cluster_of[draws].ravel()]
            result[rows] += shares.reshape(len(indicator), -1).T @ indicator
        result /= result.sum(axis=1, keepdims=True)
        return result

    def replicate(self, like: Any, rng: np.random.Generator) -> Iterator[Array]:
        """Yield one new table for each draw, with as many rows as ``like``."""
        shared = self._shared()
        for s, weights in enumerate(self.weights):
            live = np.flatnonzero(weights > 0)
            chances = np.append(weights[live], self.values["rest"][s]).astype(float)
            assignments = rng.choice(len(chances), len(like), p=chances / chances.sum())
            parameters = {name: self.values[name][s, live] for name in self.component.dims}
            unseated = assignments == len(live)
            if count := int(unseated.sum()):
                prior = {name: values[s] for name, values in shared.items()}
                fresh = self.component.draw_prior(rng, count, like, prior)
                parameters = {n: np.concatenate([p, fresh[n]]) for n, p in parameters.items()}
                assignments[unseated] += np.arange(count)
            yield self.component.draw_rows(rng, parameters, assignments, like)


def _log_total(log_values: Array) -> Array:
    """Return log Σ exp over the first axis, for finite values. It is faster than SciPy's."""
    largest = log_values.max(axis=0)
    return largest + np.log(np.exp(log_values - largest).sum(axis=0))
