"""NUTS on a PyMC model, through nutpie."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from stickbreak.errors import InputError
from stickbreak.inference.progress import Progress
from stickbreak.inference.runner import Draws, Settings
from stickbreak.limits import positive_number, require_memory, whole_number

if TYPE_CHECKING:
    import pymc as pm

#: nutpie's statistics, under the names that ArviZ looks for.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "mean_tree_accept": "acceptance_rate",
}
_ADAPTATIONS = ("diag", "draw_diag", "low_rank")


def nutpie_options(nuts: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the ``nuts`` setting, and return it under nutpie's names."""
    options: dict[str, Any] = {}
    for name, value in nuts.items():
        if name == "target_accept":
            options[name] = positive_number(name, value)
            if value >= 1:
                raise InputError(f"target_accept must be below 1, not {value!r}.")
        elif name in ("max_treedepth", "maxdepth"):
            options["maxdepth"] = whole_number(name, value)
        elif name == "adaptation" and value in _ADAPTATIONS:
            options[name] = value
        else:
            raise InputError(
                f"nuts={{{name!r}: {value!r}}} is not an option. The options are target_accept, "
                f"max_treedepth and adaptation (one of {', '.join(_ADAPTATIONS)})."
            )
    return options


def require_room(settings: Settings, width: float) -> None:
    """Refuse a run whose draws, of ``width`` numbers each, cannot be held."""
    steps = settings.draws * settings.thin
    require_memory(
        24.0 * settings.chains * steps * width,
        f"Running {settings.method} for {settings.chains} × {steps:,} draws",
        "Ask for fewer draws or chains, or use a smaller model.",
    )


def labelled_width(pymc_model: pm.Model, var_names: Sequence[str]) -> float:
    """Return the numbers in one draw, as far as the model's coordinates tell before compiling."""
    lengths = {dim: len(labels) for dim, labels in pymc_model.coords.items() if labels is not None}
    dims = (pymc_model.named_vars_to_dims.get(name, ()) for name in var_names)
    return sum(math.prod(lengths.get(dim, 1) for dim in own) for own in dims)


def compile_model(
    pymc_model: pm.Model, var_names: Sequence[str], initial_points: Mapping[str, Any] | None = None
) -> Any:
    """Compile a PyMC model for nutpie. Chains start at ``initial_points``, jittered."""
    import nutpie

    return nutpie.compile_pymc_model(pymc_model, var_names=var_names, initial_points=initial_points)


def _wait(running: Any, progress: Progress, finished: list[int]) -> Any:
    """Keep the bar up with ``finished``, and return the trace, or None after Ctrl-C."""
    shown = 0
    with progress.stopping_on_interrupt():
        while not progress((done := finished[0]) - shown):
            shown = done
            with suppress(TimeoutError):
                return running.wait(timeout=0.1)
    return None


def sample_compiled(compiled: Any, settings: Settings, var_names: Sequence[str]) -> Draws:
    """Run NUTS on a model that nutpie has compiled, and return the named variables.

    After Ctrl-C the result holds the chains that had finished tuning, cut to one length. If that
    would throw away more draws than it keeps, the shortest chains are left out instead.
    """
    import nutpie

    steps = settings.draws * settings.thin
    require_room(settings, sum(int(np.prod(shape)) for shape in compiled.shapes.values()))
    finished = [0]

    def count(chains: Sequence[Any]) -> None:
        finished[0] = sum(chain.finished_draws for chain in chains)

    running = nutpie.sample(
        compiled,
        draws=steps,
        tune=max(settings.tune, 1),
        chains=settings.chains,
        cores=settings.cores,
        seed=int(settings.rng("nuts").integers(2**63)),
        save_warmup=False,
        progress_bar=False,
        progress_callback=count,
        blocking=False,
        **nutpie_options(settings.nuts),
    )
    with closing(Progress(settings, settings.chains * (settings.tune + steps))) as progress:
        trace = _wait(running, progress, finished)
    complete = trace is not None
    trace = trace if complete else running.abort()

    lengths = (trace["sample_stats"]["n_steps"].to_numpy() > 0).sum(axis=1)
    length = steps if complete else max(lengths, key=lambda n: n * (lengths >= n).sum())
    if length == 0:
        raise KeyboardInterrupt
    chains = slice(None) if complete else lengths >= length
    kept = (chains, slice(0, length, settings.thin))
    stats = {ours: trace["sample_stats"][its].to_numpy()[kept] for its, ours in _STATS.items()}
    # A divergence counts even if thinning drops the draw that it happened at.
    diverging = trace["sample_stats"]["diverging"].to_numpy()[chains, :length]
    starts = np.arange(0, length, settings.thin)
    stats["diverging"] = np.logical_or.reduceat(diverging, starts, axis=1)
    values = {name: trace["posterior"][name].to_numpy()[kept] for name in var_names}
    return Draws(values, stats=stats, complete=complete)


def sample_nuts(
    pymc_model: pm.Model,
    settings: Settings,
    var_names: Sequence[str],
    initial_points: Mapping[str, Any] | None = None,
) -> Draws:
    """Compile a PyMC model and run NUTS on it."""
    require_room(settings, labelled_width(pymc_model, var_names))
    compiled = compile_model(pymc_model, var_names, initial_points)
    return sample_compiled(compiled, settings, var_names)
