"""``sb.fit`` and ``sb.resume``."""

import inspect
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps
from os import PathLike
from threading import Event
from typing import Any

import numpy as np

from stickbreak.errors import InputError
from stickbreak.inference.progress import noting_interrupt
from stickbreak.inference.runner import Longer, Settings
from stickbreak.limits import positive_number
from stickbreak.models.base import Model, RandomSeed
from stickbreak.results.atomic import require_writable
from stickbreak.results.base import Fit
from stickbreak.results.checkpoint import Checkpoint, take_up
from stickbreak.results.encoding import Encoder
from stickbreak.results.storage import read
from stickbreak.workflow.options import (
    as_seed,
    choose_runner,
    family_of,
    make_settings,
    resources,
    run_length,
)

type FilePath = str | PathLike[str]


def _execute(run: Checkpoint, checkpoint: FilePath | None, stop: Event) -> Fit:
    """Take a run from where it stands to the end that its settings ask for, and check it.

    Once the draws are made, a first Ctrl-C only sets ``stop``, so that they are not lost.
    """
    write = None if checkpoint is None else partial(run.write, require_writable(checkpoint))
    runner = choose_runner(run.model, run.settings.method)[1]
    settings = replace(run.settings, earlier=run.draws, checkpoint=write)
    draws = runner.run(run.model, run.data, settings)
    settings = replace(run.settings, executor=None, deadline=math.inf)
    if draws.chains and not draws.complete and time.monotonic() > run.settings.deadline:
        # A time budget is a planned end, so what was drawn within it is a whole run.
        made = (draws.chains[0].sweeps - settings.tune) // settings.thin
        settings, draws = replace(settings, draws=made), replace(draws, complete=True)
    with noting_interrupt(stop):
        result = family_of(run.model).assemble(run.model, run.data, settings, draws)
        _ = result.verdict
    return result


def _continues(longer: Settings, settings: Settings) -> bool:
    """Say whether a longer run only adds draws. Otherwise it has to start again."""
    return (longer.tune, longer.thin) == (settings.tune, settings.thin)


def _next_length(
    result: Fit, settings: Settings, longer: Sequence[Longer], took: float
) -> Settings | None:
    """Return the settings of the run to make after ``took`` seconds of others, if any.

    More draws cure only a failed run, while longer tuning may also bring chains to one mode.
    """
    verdict, left = result.verdict, settings.deadline - time.monotonic()
    if verdict.ok or not result.complete or left <= 0:
        return None
    r_hat = verdict.tables["convergence"]["r_hat"].max() if "convergence" in verdict.tables else 1
    clusters = np.mean(result.draws.traces.get("n_clusters", 1))
    for options, most_r_hat, most_effort in longer:
        candidate = replace(settings, **options)
        helps = verdict.status == "failed" or candidate.tune > settings.tune
        # After a longer tuning, each sweep may cost twice as much.
        cost = 2 * took * candidate.sweeps / settings.sweeps
        fits = _continues(candidate, settings) or cost < left
        is_in_reach = not r_hat > most_r_hat and candidate.sweeps * clusters <= most_effort
        if candidate.sweeps > settings.sweeps and helps and fits and is_in_reach:
            return candidate
    return None if math.isinf(left) else replace(settings, draws=2 * settings.draws)


def _start_again(run: Checkpoint, checkpoint: FilePath | None, stop: Event) -> Fit | None:
    """Make a run to replace a finished one. If it is cut short, that one and its file stay."""
    result = _execute(run, None, stop)
    if not result.complete or result.settings.draws < run.settings.draws:
        return None
    if checkpoint is not None:
        run.write(require_writable(checkpoint), result.resumable())
    return result


def _finish(
    run: Checkpoint,
    checkpoint: FilePath | None,
    until_ok: float | None,
    longer: Sequence[Longer] = (),
) -> Fit:
    """Execute a run, and then the ``longer`` ones while its check asks for more.

    With a time budget, the draws are then doubled until the check is ok.
    """
    began, stop = time.monotonic(), Event()
    settings = replace(run.settings, deadline=began + (until_ok or math.inf))
    result = _execute(replace(run, settings=settings), checkpoint, stop)
    # If a longer run is interrupted or does not fit in memory, the last one stands.
    with suppress(KeyboardInterrupt, InputError):
        while not stop.is_set():
            following = _next_length(result, settings, longer, time.monotonic() - began)
            if following is None:
                break
            longer_run = replace(run, settings=following, draws=None)
            if _continues(following, settings):
                result = _execute(replace(longer_run, draws=result.resumable()), checkpoint, stop)
            elif (again := _start_again(longer_run, checkpoint, stop)) is not None:
                result = again
            else:
                break
            settings = following
    return result


def _time_budget(until_ok: float | None) -> float | None:
    return None if until_ok is None else positive_number("until_ok, in seconds,", until_ok)


def _warning_on_failure[**P](run: Callable[P, Any]) -> Callable[P, Any]:
    """Make a function that returns a fit warn its caller if the fit failed its check."""

    @wraps(run)
    def warning(*arguments: P.args, **options: P.kwargs) -> Any:
        result = run(*arguments, **options)
        result.verdict.warn()
        return result

    return warning


@_warning_on_failure
def fit(
    model: Model,
    data: Any,
    *,
    method: str = "auto",
    draws: int | None = None,
    tune: int | None = None,
    thin: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    covariates: Any = None,
    nuts: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
    until_ok: float | None = None,
) -> Any:
    """Fit a model to data and check the result. A failed check issues a ``CheckWarning``.

    Parameters
    ----------
    model
        A declaration, such as ``sb.DPMixture()``.
    data
        Counts, measurements or text, as the model needs.
    method
        ``"exact"``, ``"nuts"``, ``"advi"``, ``"gibbs"``, ``"vi"`` or ``"map"``. ``"auto"`` picks
        the closed form, or else the best exact MCMC, and never an approximation.
    draws, tune, thin, chains
        Draws kept by each chain, steps discarded first, steps for each draw, and the number of
        chains. For an optimiser, ``tune`` is the most steps and ``chains`` the restarts. The
        defaults depend on the model and method, and are shown by ``fit.settings``. Unless
        ``draws`` is given, a small Gibbs run is lengthened a few times if its check asks for it.
    cores
        Chains that run at once, by default up to four. It never changes the result.
    random_seed
        An integer or a NumPy ``Generator``. Without one, ``fit.settings.seed`` holds the seed used.
    progressbar
        Whether to show progress, in a terminal or a notebook.
    covariates
        A table with a row for each row of counts, for a model with a formula.
    nuts
        ``target_accept``, ``max_treedepth`` and ``adaptation``, for ``method="nuts"``.
    executor
        Any ``concurrent.futures`` executor, or a Dask client, to run the chains of ``"gibbs"``,
        ``"vi"`` or ``"map"`` on. It never changes the result.
    checkpoint
        A file that a Gibbs run keeps up to date. If it exists, the run goes on from it.
    until_ok
        A time budget in seconds, within which a Gibbs run is lengthened until its check is ok.

    Returns
    -------
    Fit
        Of the subclass for the model's family.

    Examples
    --------
    >>> import stickbreak as sb
    >>> result = sb.fit(sb.DirichletMultinomial([3, 2, 2]), [100, 300, 200], random_seed=1)
    >>> result.check().status
    'ok'
    """
    method, runner = choose_runner(model, method)
    for name, value, methods in (
        ("checkpoint", checkpoint, ("gibbs",)),
        ("until_ok", until_ok, ("gibbs",)),
        ("executor", executor, ("gibbs", "vi", "map")),
    ):
        if value is not None and method not in methods:
            raise InputError(f"{name} applies to {', '.join(methods)}, not to method={method!r}.")
    until_ok = _time_budget(until_ok)
    data = model.prepare(data, covariates)
    model = model.resolve(data)
    Encoder()((model, data))  # A label that could not be saved is refused before sampling.
    given = {"draws": draws, "tune": tune, "thin": thin, "chains": chains, "nuts": nuts}
    settings = make_settings(
        method,
        runner.defaults(model, data),
        given,
        as_seed(random_seed),
        **resources(cores, progressbar, executor),
    )
    longer = [
        Longer({name: value for name, value in options.items() if given[name] is None}, *limits)
        for options, *limits in runner.longer(model, data)
    ]
    run = Checkpoint(model, data, settings)
    if checkpoint is not None:
        run = take_up(checkpoint, run, seeded=random_seed is not None, longer=longer)
    return _finish(run, checkpoint, until_ok, longer if draws is None else [])


#: `fit` without its warning, for callers that run many fits and report on them together.
fit_quietly = inspect.unwrap(fit)


@_warning_on_failure
def resume(
    source: Fit | FilePath,
    *,
    draws: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
    until_ok: float | None = None,
) -> Any:
    """Continue a Gibbs run, so that its chains go exactly where one longer run's would.

    Parameters
    ----------
    source
        A fit, which is left as it is, or the path of a saved fit or a checkpoint.
    draws
        How many draws to add to each chain, beyond those first asked for. By default an
        unfinished run is finished, and a finished one is made twice as long.
    cores, progressbar, executor, checkpoint, until_ok
        As for `fit`. A checkpoint that is resumed goes on being kept up to date.
    """
    earlier = read(source) if isinstance(source, str | PathLike) else source
    if not isinstance(earlier, Fit | Checkpoint) or earlier.draws is None:
        raise InputError(f"Expected a fit or the path of one, but got {type(source).__name__}.")
    if not earlier.draws.chains:
        raise InputError(
            f"Only a gibbs fit can be continued, not one by {earlier.settings.method}."
        )
    if draws is not None:
        added = run_length("draws", draws)
    elif isinstance(earlier, Fit) and earlier.complete:
        added = 0 if until_ok is not None and earlier.verdict.ok else earlier.settings.draws
    else:
        added = 0
    settings = replace(
        earlier.settings,
        draws=earlier.settings.draws + added,
        **resources(cores, progressbar, executor),
    )
    so_far = earlier.resumable() if isinstance(earlier, Fit) else earlier.draws
    run = Checkpoint(earlier.model, earlier.data, settings, so_far)
    if checkpoint is not None:
        run = take_up(checkpoint, run, seeded=True)
    elif isinstance(earlier, Checkpoint) and not isinstance(source, Fit):
        checkpoint = source
    return _finish(run, checkpoint, _time_budget(until_ok))
