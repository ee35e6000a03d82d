"""``sb.calibrate``: simulation-based calibration of any model and sampler."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stickbreak.data.answers import Answers
from stickbreak.data.counts import Counts
from stickbreak.data.measurements import Measurements
from stickbreak.diagnostics.foreign import read_draws
from stickbreak.diagnostics.ranks import rank_of
from stickbreak.errors import InputError
from stickbreak.inference.chains import Tick, open_workers
from stickbreak.inference.runner import APPROXIMATE, Settings
from stickbreak.limits import require_memory, whole_number
from stickbreak.models.base import Model, RandomSeed, Simulation
from stickbreak.models.hierarchical import counts_of
from stickbreak.results.calibration import Calibration
from stickbreak.workflow.options import as_seed, choose_runner, family_of, make_settings, resources
from stickbreak.workflow.quantities import Values, quantities_of, variables_of

#: ``sampler(model, data, rng)`` returns posterior draws, in any form that ``sb.check`` takes.
type OwnSampler = Callable[[Any, Any, np.random.Generator], Any]

#: Small data leaves the prior a say, which is where samplers go wrong. Enumeration needs less.
_SIZES = {"dirichlet": 20, "hierarchical": (10, 3), "mixture": 16, "topic": (6, 8, 8)}
_EXACT_SIZES = _SIZES | {"mixture": 7, "topic": (3, 4, 3)}
_WATCHED = 3
_DRAWS = 400
_FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 10, 100_000


def how_many(name: str, value: Any, minimum: int = 1) -> int:
    """Return a number of simulations, or refuse it."""
    if (count := whole_number(name, value, minimum)) > _MOST_SIMULATIONS:
        raise InputError(f"{name}={count:,} is past the limit of {_MOST_SIMULATIONS:,}.")
    return count


def replica(model: Any, like: Any, rng: np.random.Generator) -> Simulation:
    """Simulate prepared data from the prior, with the shape and the gaps of ``like``."""
    if isinstance(table := counts_of(like), Counts):
        size = 32.0 * len(table) * len(table.categories)
        require_memory(size, "Simulating a table of this shape", "Use fewer rows or categories.")
    simulated, truth = model.simulate_like(like, random_seed=rng)
    data = model.prepare(simulated)
    if isinstance(data, Measurements):
        data = replace(like, values=np.where(np.isnan(like.values), np.nan, data.values))
    elif isinstance(data, Answers):
        data = replace(like, codes=np.where(like.codes < 0, -1, data.codes))
    return Simulation(data, truth)


@dataclass(frozen=True, eq=False)
class _Experiment:
    """Everything that one simulation needs, wherever it runs."""

    model: Any
    like: Any
    method: str | OwnSampler
    options: dict[str, Any]
    seed: int

    def settings(self, data: Any, seed: int) -> Settings:
        """Return one chain of a few hundred draws, unless the options say otherwise."""
        method, runner = choose_runner(self.model, str(self.method))
        defaults = runner.defaults(self.model, data)
        shorter = {"draws": _DRAWS} | ({} if method in APPROXIMATE else {"chains": 1})
        defaults = defaults | {name: x for name, x in shorter.items() if name in defaults}
        return make_settings(method, defaults, self.options, seed)

    def sample(self, data: Any, rng: np.random.Generator) -> tuple[Values, bool]:
        """Return posterior draws, and whether any diverged."""
        if callable(self.method):
            plain = data.to_frame() if isinstance(data, Counts | Measurements | Answers) else data
            draws = self.method(self.model, plain, rng)
            return read_draws(draws, variables_of(self.model, data)), False
        runner = choose_runner(self.model, self.method)[1]
        draws = runner.run(self.model, data, self.settings(data, as_seed(rng)))
        return draws.values, bool(np.any(draws.stats.get("diverging", False)))

    def __call__(self, tick: Tick, index: int) -> tuple[dict[str, tuple[float, float]], bool]:
        """Return each quantity's rank and ESS in one simulation, and whether NUTS diverged."""
        rng = Settings("calibrate", self.seed).rng("simulation", index)
        data, truth = replica(self.model, self.like, rng)
        values, diverged = self.sample(data, rng)
        drawn = quantities_of(self.model, data, values, _WATCHED, rng)
        given = {name: np.asarray(x)[None, None] for name, x in truth.items()}
        if self.model.family == "dirichlet":
            given = {name: x for name, x in given.items() if name in values}
        true = quantities_of(self.model, data, given, _WATCHED, rng)
        if faulty := [name for name, draws in drawn.items() if np.isnan(draws).any()]:
            raise InputError(f"In simulation {index}, draws of {faulty[0]} are not numbers.")
        ranks = {
            name: rank_of(true[name][0, 0], drawn[name], rng) for name in drawn if name in true
        }
        if not ranks:
            raise InputError(f"The sampler must return some of {', '.join(truth)} to be ranked.")
        tick()
        return ranks, diverged


def _fix_priors(model: Any, data: Any, covariates: Any, size: Any, seed: int) -> tuple[Any, Any]:
    """Return the model with every prior explicit, and data of the shape to simulate."""
    if data is None:
        if covariates is not None:
            raise InputError("covariates need the data that they belong to.")
        data = model.simulate(size, random_seed=seed).data
        if model.family == "mixture":
            shape = size if isinstance(size, tuple) else (size,)
            model = replace(model, component=model.component.blank(*shape)[0])
    like = model.prepare(data, covariates)
    return model.resolve(like), like


def calibrate(
    model: Model,
    method: str | OwnSampler = "auto",
    *,
    size: Any = None,
    data: Any = None,
    covariates: Any = None,
    simulations: int = 200,
    draws: int | None = None,
    tune: int | None = None,
    thin: int | None = None,
    chains: int | None = None,
    nuts: Mapping[str, Any] | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> Calibration:
    """Test a sampler on data simulated from the model's prior, where the truth is known.

    A right sampler ranks the truth uniformly among its draws. What is ranked does not depend on
    labels, and includes the log likelihood, which catches a sampler that ignores the data. A failed
    calibration issues a ``CheckWarning``.

    Parameters
    ----------
    model
        A declaration. Priors that adapt to data are fixed first: at their values for ``data``, or
        else for data of unit scale. The result's ``model`` shows them.
    method
        A method of ``sb.fit``, or your own ``sampler(model, data, rng)``, which returns draws in
        any form that ``sb.check`` takes, under our names. It is given a DataFrame, a `Corpus`,
        or for a regression an object with ``counts`` and ``covariates``.
    size
        The size of each simulated data set, as for ``model.simulate``. By default it is small.
    data, covariates
        In place of ``size``: simulate data with these rows, columns, gaps, totals and covariates.
    simulations
        How many data sets to fit. 200 find a shift of a third of a posterior sd.
    draws, tune, thin, chains, nuts
        As for ``sb.fit``, but by default one chain makes 400 draws.
    random_seed, progressbar
        As for ``sb.fit``.
    executor
        Any ``concurrent.futures`` executor, or a Dask client, to share out the simulations. It
        never changes the result.

    Examples
    --------
    >>> import stickbreak as sb
    >>> sb.calibrate(sb.DirichletMultinomial(0.5), random_seed=1).check().status
    'ok'
    """
    family_of(model)
    options = {"draws": draws, "tune": tune, "thin": thin, "chains": chains, "nuts": nuts}
    if not callable(method):
        method = choose_runner(model, method)[0]
    elif given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{given[0]} does not apply to a sampler of your own.")
    if method == "map":
        raise InputError("method='map' gives one point, so there are no draws to rank among.")
    simulations = how_many("simulations", simulations, _FEWEST_SIMULATIONS)
    if size is not None and data is not None:
        raise InputError("Give either size or data, since data has a size of its own.")
    if size is None:
        size = (_EXACT_SIZES if method == "exact" else _SIZES)[model.family]
    seed = as_seed(random_seed)
    name = getattr(method, "__name__", "your sampler") if callable(method) else method
    # Small fits spend their time in Python, where more threads would only take turns.
    where = Settings("calibrate", seed, **resources(1, progressbar, executor))
    fixed, like = _fix_priors(model, data, covariates, size, seed)
    experiment = _Experiment(fixed, like, method, options, seed)
    with open_workers(where, simulations) as workers:
        # The first runs here, so that a bad setting is refused once, and at once.
        outcomes = [experiment(workers.tick, 0)]
        outcomes += workers.map(partial(experiment, workers.tick), range(1, simulations))

    def table(part: int) -> pd.DataFrame:
        rows = [{name: pair[part] for name, pair in found.items()} for found, _ in outcomes]
        return pd.DataFrame(rows).rename_axis(index="simulation", columns="quantity")

    adapted = getattr(model, "component", None) != getattr(fixed, "component", None)
    fixed_for = ("data of unit scale" if data is None else "the data given") if adapted else None
    diverged = sum(flag for _, flag in outcomes)
    result = Calibration(fixed, name, table(0), table(1), diverged, fixed_for, seed)
    result.verdict.warn()
    return result
