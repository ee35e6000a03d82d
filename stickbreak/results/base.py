"""What every fit offers, whatever its model and runner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from stickbreak.diagnostics.convergence import check_divergences
from stickbreak.diagnostics.report import Check
from stickbreak.errors import InputError
from stickbreak.inference.runner import APPROXIMATE, Draws, Settings
from stickbreak.limits import require_memory
from stickbreak.models.base import RandomSeed
from stickbreak.processes.compiled import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_APPROXIMATIONS = {
    "advi": "ADVI fits a Gaussian to the posterior, and its intervals are often too narrow.",
    "vi": "A variational fit describes one mode, and its intervals are often too narrow.",
    "map": "This is a point fit, with no uncertainty in its parameters.",
}


def _untied(log_likelihood: xr.DataArray) -> xr.DataArray:
    """Spread over 1e-12 the values of each row that no draw moves, such as a row of zeros.

    Leaving such a row out changes nothing, but ``az.loo`` refuses a tail of equal values.
    """
    values = log_likelihood.to_numpy()
    tied = np.ptp(values, axis=(0, 1)) < 1e-12
    chains, draws = values.shape[:2]
    spread = np.random.default_rng(0).uniform(-1e-12, 0, (chains, draws, 1))
    values[..., tied] += spread
    return log_likelihood


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    """The result of ``sb.fit``.

    Attributes
    ----------
    model
        The model, with its adaptive priors made explicit.
    data
        The validated data.
    idata
        The labelled draws, as a ``DataTree`` that ArviZ takes as it is.
    settings
        The method, the seed and the run lengths.
    draws
        The runner's unlabelled output, from which a Gibbs fit can be continued.
    """

    model: Any
    data: Any
    idata: xr.DataTree
    settings: Settings
    draws: Draws

    @abstractmethod
    def _diagnose(self) -> Check:
        """Return this family's findings, beyond those on the run that ``check`` adds."""

    @abstractmethod
    def highlights(self) -> list[str]:
        """Return what the fit found, in a few plain sentences."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Return the main results as a table of bounded size."""

    @abstractmethod
    def plot(self) -> Figure:
        """Return the picture to look at first."""

    @abstractmethod
    def score(self, new: Any) -> pd.Series:
        """Return the log posterior predictive of each new row."""

    @abstractmethod
    def predict(self, new: Any) -> pd.DataFrame:
        """Return probabilities of categories, clusters or topics for each new row."""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of the report, by title."""
        return {"Summary": self.summary()}

    def figures(self) -> dict[str, Figure]:
        """Return the pictures of the report, by title."""
        return {"Posterior": self.plot()}

    def log_likelihood(self, rows: Any = None) -> xr.DataArray:
        """Return log p(row | draw) for every draw, and for all rows or those at some positions.

        For millions of rows, take it in parts, as in ``rows=slice(0, 10_000)``.
        """
        raise InputError(f"{type(self.model).__name__} has no likelihood by row. Use score().")

    def _positions(self, rows: Any) -> Array:
        """Return the positions that a slice, a mask or a list of them picks from the rows."""
        try:
            return np.atleast_1d(np.arange(len(self.data))[slice(None) if rows is None else rows])
        except IndexError:
            raise InputError(
                f"rows must be a slice or positions below {len(self.data):,}, not {rows!r}."
            ) from None

    def _require_memory_by_row(self, n_rows: int) -> None:
        sizes = self.idata["posterior"].sizes
        require_memory(
            16.0 * sizes["chain"] * sizes["draw"] * n_rows,
            f"The log likelihood of {n_rows:,} rows",
            "Take it in parts, as in fit.log_likelihood(rows=slice(0, 10_000)).",
        )

    def _posterior_predictive(self, rng: np.random.Generator) -> xr.Dataset:
        raise InputError(f"{type(self.model).__name__} has no predictive draws. Use score().")

    @property
    def method(self) -> str:
        """The method that ran, with ``"auto"`` resolved."""
        return self.settings.method

    @property
    def approximate(self) -> bool:
        """Whether the method approximates the posterior, however long it runs."""
        return self.method in APPROXIMATE

    @property
    def complete(self) -> bool:
        """False if the run was stopped before its end."""
        return self.draws.complete

    def resumable(self) -> Draws:
        """Return the draws as the sampler made them, from which its chains can go on."""
        return self.draws

    def _check_run(self) -> Check:
        check = Check()
        if "diverging" in self.draws.stats:
            check += check_divergences(self.idata["sample_stats"]["diverging"].to_numpy())
        if not self.complete:
            remedy = "sb.resume(fit) finishes it" if self.draws.chains else "Run it again"
            check += Check.of("failed", f"The run is incomplete: it was stopped early. {remedy}.")
        elif not self.draws.converged:
            check += Check.of(
                "failed",
                f"The optimiser was still improving after {self.settings.tune:,} steps. "
                "Raise tune, which is the most steps that it may take.",
            )
        if self.approximate:
            check += Check.of("approximate", _APPROXIMATIONS[self.method])
        return check

    @cached_property
    def verdict(self) -> Check:
        """The check as it stood when the fit was made. Reading it never warns."""
        return self._check_run() + self._diagnose()

    def check(self) -> Check:
        """Say whether the posterior can be trusted, and if not, why and what to do.

        A failed check also issues a ``CheckWarning``.
        """
        check = self._check_run() + self._diagnose()
        check.warn()
        return check

    def add_log_likelihood(self) -> xr.DataTree:
        """Add each row's log likelihood to ``idata``, as ``az.loo`` needs, and return ``idata``.

        A row whose value is the same in every draw is spread over 1e-12, since LOO refuses ties.
        """
        self.idata["log_likelihood"] = (
            self.log_likelihood().to_dataset().map(_untied, keep_attrs=True)
        )
        return self.idata

    def add_posterior_predictive(self, random_seed: RandomSeed = None) -> xr.DataTree:
        """Add replicated data to ``idata``, for ArviZ's predictive plots, and return ``idata``."""
        seed = self.settings.rng("predictive") if random_seed is None else random_seed
        self.idata["posterior_predictive"] = self._posterior_predictive(np.random.default_rng(seed))
        return self.idata

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole fit to one NetCDF file, which ``sb.load`` opens."""
        from stickbreak.results.storage import save

        save(self, path)

    def report(self, path: str | PathLike[str]) -> None:
        """Write the verdict, findings and plots as one self-contained HTML page."""
        from stickbreak.results.report import write_report

        write_report(self, path)

    def describe_run(self) -> str:
        """Say in one line how the fit was made."""
        sizes = self.idata["posterior"].sizes
        kept = f"{sizes['chain']} × {sizes['draw']:,} draws"
        if self.draws.stride > 1:
            kept += f" (one kept in {self.draws.stride})"
        name = type(self.model).__name__
        return f"{name} by {self.method}, {kept}, random_seed={self.settings.seed}"

    def __repr__(self) -> str:
        return "\n".join([repr(self.verdict), "", self.describe_run(), *self.highlights()])

    def _repr_html_(self) -> str:
        found = "".join(f"<div>{escape(line)}</div>" for line in self.highlights())
        return (
            f'{self.verdict._repr_html_()}<div class="tex2jax_ignore mathjax_ignore">{found}'
            f'<small style="opacity:.7">{escape(self.describe_run())}</small></div>'
        )
