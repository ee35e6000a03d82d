"""A Gibbs run on disk, from which a killed process goes on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stickbreak.errors import InputError
from stickbreak.inference.runner import Draws, Longer, Settings
from stickbreak.results.atomic import require_writable
from stickbreak.results.encoding import Encoder
from stickbreak.results.storage import read, save


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """What a Gibbs run was asked to do, and how far it has come."""

    model: Any
    data: Any
    settings: Settings
    draws: Draws | None = None

    def write(self, path: Path, draws: Draws) -> None:
        """Save this run with its draws so far."""
        save(replace(self, draws=draws), path)


def _same(first: Any, second: Any) -> bool:
    """Say whether two objects would be saved alike."""
    one, other = Encoder(), Encoder()
    return repr(one(first)) == repr(other(second)) and all(
        np.array_equal(x, y, equal_nan=True) for x, y in zip(one.arrays, other.arrays, strict=True)
    )


def take_up(
    path: str | PathLike[str], run: Checkpoint, seeded: bool, longer: Sequence[Longer] = ()
) -> Checkpoint:
    """Return ``run`` as far as the checkpoint at ``path`` has taken it, if there is one.

    A file that holds anything else is refused, so that it is never overwritten. An unseeded run
    adopts the checkpoint's seed, and any run adopts the one of its ``longer`` lengths that it had
    come to.
    """
    if not require_writable(path).exists():
        return run
    found = read(path)
    if not isinstance(found, Checkpoint):
        raise InputError(f"{path} is a saved fit, not a checkpoint. Choose another path.")
    settings = run.settings
    for options, *_ in longer:
        if replace(found.settings, **{**options, "draws": found.settings.draws}) == found.settings:
            settings = replace(settings, **options)
    settings = replace(
        settings,
        seed=run.settings.seed if seeded else found.settings.seed,
        draws=max(run.settings.draws, found.settings.draws),
    )
    for what, ours, its in (
        ("other data", run.data, found.data),
        ("another model", run.model, found.model),
        ("other settings", settings, replace(found.settings, draws=settings.draws)),
    ):
        if not _same(ours, its):
            raise InputError(
                f"The checkpoint {path} is of a run with {what}. "
                "Finish that run with sb.resume, delete the file, or choose another path."
            )
    return replace(run, settings=settings, draws=found.draws)
