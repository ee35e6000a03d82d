"""The arguments of ``sb.fit``, checked and joined with a runner's defaults."""

import importlib
import os
from collections.abc import Mapping
from concurrent.futures import Executor
from types import ModuleType
from typing import Any

import numpy as np

from stickbreak.errors import InputError
from stickbreak.inference.nuts import nutpie_options
from stickbreak.inference.runner import APPROXIMATE, Runner, Settings
from stickbreak.limits import whole_number
from stickbreak.models.base import Model, RandomSeed

#: Far past any useful run. They turn a slip of the keyboard into an error rather than a hang.
MOST = {"chains": 1024, "draws": 10**8, "tune": 10**9, "thin": 10**9}


def family_of(model: Any) -> ModuleType:
    """Return the module with a model's ``runners(model)`` and ``assemble(...)``."""
    if not isinstance(model, Model):
        is_class = isinstance(model, type) and issubclass(model, Model)
        found = f"the class {model.__name__} itself" if is_class else type(model).__name__
        raise InputError(f"Expected a model, such as sb.DPMixture(), but got {found}.")
    return importlib.import_module(f"stickbreak.workflow.{model.family}")


def choose_runner(model: Model, method: str) -> tuple[str, Runner]:
    """Return a method's name, with ``"auto"`` resolved, and its runner."""
    runners: dict[str, Runner] = family_of(model).runners(model)
    if method == "auto":
        method = next(name for name in runners if name not in APPROXIMATE)
    if not isinstance(method, str) or method not in runners:
        raise InputError(
            f"{type(model).__name__} has no method {method!r}. "
            f"It has {', '.join(map(repr, runners))}."
        )
    return method, runners[method]


def as_seed(random_seed: RandomSeed) -> int:
    """Return the integer that fixes a run, so that an unseeded one can be repeated too."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**32))
    return whole_number("random_seed", random_seed, minimum=0)


def resources(cores: int | None, progressbar: bool, executor: Executor | None) -> dict[str, Any]:
    """Return the settings that say where the work is done."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(f"executor must be a concurrent.futures executor, not {executor!r}.")
    # Dask's Client hands out a concurrent.futures view of itself.
    executor = getattr(executor, "get_executor", lambda: executor)()
    cores = min(os.cpu_count() or 1, 4) if cores is None else whole_number("cores", cores)
    return {"cores": cores, "progressbar": bool(progressbar), "executor": executor}


def run_length(name: str, value: Any) -> int:
    """Return ``draws``, ``tune``, ``thin`` or ``chains`` as an int within its limits."""
    number = whole_number(name, value, minimum=0 if name == "tune" else 1)
    if number > MOST[name]:
        raise InputError(f"{name}={number:,} is past the limit of {MOST[name]:,}.")
    return number


def make_settings(
    method: str, defaults: dict[str, Any], given: dict[str, Any], seed: int, **where: Any
) -> Settings:
    """Lay the options that were given over a runner's defaults."""
    options = dict(defaults)
    for name, value in given.items():
        if value is None:
            continue
        if name not in defaults:
            raise InputError(
                f"{name} does not apply to method={method!r}, which takes {', '.join(defaults)}."
            )
        if name != "nuts":
            options[name] = run_length(name, value)
        elif isinstance(value, Mapping):
            nutpie_options(value)
            options[name] = {**defaults[name], **value}
        else:
            raise InputError(f"nuts must be a mapping such as {{'target_accept': 0.95}}: {value!r}")
    if method in APPROXIMATE and options.get("tune") == 0:
        raise InputError(f"tune is the most steps that {method!r} takes, so it must be at least 1.")
    return Settings(method, seed, **options, **where)
