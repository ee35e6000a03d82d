"""Mean-field ADVI on a PyMC model, through ``pm.fit``."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from stickbreak.inference.progress import Progress
from stickbreak.inference.runner import Draws, Settings
from stickbreak.inference.stacking import budget_stride, stack
from stickbreak.processes.compiled import Array

if TYPE_CHECKING:
    import pymc as pm

#: The share of the steps taken at the full learning rate. It then falls to a thirtieth.
_SEARCH_SHARE = 0.6
#: The share of the steps, at the end, over which the variational parameters are averaged.
_AVERAGED_SHARE = 0.25


class _Annealing:
    """The callback that lowers the learning rate, averages the last iterates and ticks."""

    def __init__(self, rate: Any, steps: int, progress: Progress) -> None:
        self.rate, self.steps, self.progress = rate, steps, progress
        self.first_rate = float(rate.get_value())
        self.total: Array | None = None
        self.count = 0

    def __call__(self, approximation: Any, losses: Array, step: int) -> None:
        done = step / self.steps
        if done > _SEARCH_SHARE:
            cooling = (done - _SEARCH_SHARE) / (1 - _SEARCH_SHARE)
            self.rate.set_value(self.first_rate / 30**cooling)
        if done > 1 - _AVERAGED_SHARE:
            current = _parameters(approximation)
            self.total = current if self.total is None else self.total + current
            self.count += 1
        if self.progress():
            raise StopIteration


@contextmanager
def _without_closing_log() -> Iterator[None]:
    """Hold back the line that ``pm.fit`` logs at its end, since the check gives the verdict."""
    logger = logging.getLogger("pymc.variational.inference")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


def _parameters(approximation: Any) -> Array:
    """Return the Gaussian's mean and ρ, where sd = log(1 + exp ρ), as two rows."""
    shared = approximation.groups[0].shared_params
    return np.array([shared["mu"].get_value(), shared["rho"].get_value()])


def has_levelled_off(losses: Array) -> bool:
    """Say whether the loss had stopped falling by the end of the search at the full rate.

    The last two fifths of the search may differ by noise, one nat and 0.2% of the loss.
    """
    search = losses[: int(_SEARCH_SHARE * len(losses))]
    if len(search) < 100:
        return False
    before, after = np.array_split(search, 5)[-2:]
    noise = np.sqrt(2 * after.var() / len(after))
    return bool(before.mean() - after.mean() <= 4 * noise + 1 + 2e-3 * abs(after.mean()))


def _draw(
    pymc_model: pm.Model,
    ordering: Mapping[str, Any],
    parameters: Array,
    settings: Settings,
    var_names: Sequence[str],
) -> tuple[dict[str, Array], int]:
    """Draw from the fitted Gaussian, and map each draw to the model's named variables."""
    outputs = pymc_model.replace_rvs_by_values([pymc_model[name] for name in var_names])
    evaluate = pymc_model.compile_fn(
        outputs, inputs=pymc_model.value_vars, on_unused_input="ignore", point_fn=False
    )
    places = [ordering[value.name][1:3] for value in pymc_model.value_vars]
    mean, sd = parameters[0], np.logaddexp(0, parameters[1])
    rng = settings.rng("advi draws")

    def draw() -> dict[str, Array]:
        point = rng.normal(mean, sd)
        results = evaluate(*(point[place].reshape(shape) for place, shape in places))
        return dict(zip(var_names, map(np.array, results), strict=True))

    first = draw()
    stride = budget_stride(1, settings.draws, sum(value.nbytes for value in first.values()))
    records = [first, *(draw() for _ in range(stride, settings.draws, stride))]
    return {name: values[None] for name, values in stack(records).items()}, stride


def fit_advi(
    pymc_model: pm.Model,
    settings: Settings,
    var_names: Sequence[str],
    initial_points: Mapping[str, Any] | None = None,
    learning_rate: float = 0.05,
    initial_sd: float = 0.1,
) -> Draws:
    """Take ``settings.tune`` steps of Adam, then draw one chain from the fitted Gaussian."""
    import pymc as pm
    import pytensor

    seed = int(settings.rng("advi").integers(2**30))
    inference = pm.ADVI(model=pymc_model, start=initial_points, random_seed=seed)
    group = inference.approx.groups[0]
    group.shared_params["rho"].set_value(np.full(group.ddim, np.log(np.expm1(initial_sd))))
    rate = pytensor.shared(np.float64(learning_rate))
    with (
        closing(Progress(settings, settings.tune)) as progress,
        progress.stopping_on_interrupt(),
        _without_closing_log(),
    ):
        annealing = _Annealing(rate, settings.tune, progress)
        approximation = pm.fit(
            settings.tune,
            method=inference,
            model=pymc_model,
            obj_optimizer=pm.adam(learning_rate=rate, beta2=0.99),
            callbacks=[annealing],
            progressbar=False,
        )
        complete = not progress.stop.is_set()
    parameters = (
        _parameters(approximation) if annealing.total is None else annealing.total / annealing.count
    )
    values, stride = _draw(pymc_model, group.ordering, parameters, settings, var_names)
    return Draws(
        values,
        stride=stride,
        complete=complete,
        converged=has_levelled_off(approximation.hist),
        extras={"elbo": -approximation.hist},
    )
