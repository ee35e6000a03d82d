"""How much of each move the mixture sampler makes, and how long it runs, for a table's size.

A table's size is its rows and its *width*, the number of parameters in one cluster. Nothing here
may depend on what changes after tuning, or the moves would no longer leave the posterior as it is.
"""

from typing import Any

import numpy as np

from stickbreak.components.base import Component
from stickbreak.inference.kernels.mixture_memory import LABELS
from stickbreak.inference.kernels.mixture_sweep import Plan
from stickbreak.inference.runner import Longer, doubled
from stickbreak.models.mixture import Mixture
from stickbreak.processes.compiled import Array

#: The draws of a small table's first run.
DRAWS = 1000
#: The most rows that one pass reseats with the parameters integrated out.
COLLAPSED_ROWS = 2000
#: A small table gets several rounds for each draw, up to about this many rows in all.
ROWS_PER_DRAW = 650
#: Clusters with so few parameters, in so few rows, come and go so freely that jumps do not pay.
NARROW, FEW_ROWS = 6, 500
#: The search's slack falls between these values, in nats, over this first share of its sweeps.
FIRST_SLACK, LAST_SLACK, COOLING_SHARE = 30.0, 2.0, 0.6
#: The trials in this first share see rounded values that do not fit themselves to the clusters.
LOOSE_SHARE = 0.8
#: A chain remembers at most this many partitions of its own, of at most this many rows in all.
REMEMBERED, REMEMBERED_ROWS = 48, 500_000
#: Chains that tune for this long may remember twice as many, and pool them.
LONG_TUNE = 1000
#: The pool holds as much as this many chains remember.
POOLED_CHAINS = 4
#: A glide has this many steps. It pays if partitions differ in over this share of their rows.
GLIDE_STEPS, OVERLAP = 30, 0.05
#: The R-hat up to which chains may pass with twice, four times and eight times the draws.
VERY_CLOSE, CLOSE, WITHIN_REACH = 1.1, 1.15, 1.2
#: Past 5,000 rows, the R-hat up to which each doubling is made.
LARGE_REACHES = (1.3, 1.3, CLOSE, 1.05)
#: Up to so many rows × width, a table can afford glides in every run, and every doubling.
SMALL = 200_000
#: No run is lengthened past this many sweeps × rows × clusters × (width + overhead).
MOST_WORK, OVERHEAD = 6e10, 20


def plan_for(n_rows: int, width: int) -> Plan:
    """Return the moves of one draw.

    Wide clusters cost more to draw than to reseat, so their rounds make several passes.
    """
    passes = min(1 + width // 200, 3, max(COLLAPSED_ROWS // n_rows, 1))
    affordable = max(min(int(4000 / n_rows**0.5), 20_000 // width), 10)
    return Plan(
        rounds=min(max(ROWS_PER_DRAW // (passes * n_rows), 1), 3),
        attempts=min(n_rows - 1, affordable),
        budget=max(n_rows // 8, 8),
        visits=passes * min(n_rows, COLLAPSED_ROWS),
        jumps=5 * passes * (width > NARROW or n_rows > FEW_ROWS),
    )


def _search_length(tune: int) -> int:
    return min(9 * tune // 10, 100 + tune // 2)


def with_search(
    plan: Plan, n_rows: int, width: int, sweep: int, tune: int, is_rounded: bool
) -> Plan:
    """Add the search to the plan of a sweep, if that comes early enough in the tuning."""
    effort = min(min(2 * width, 200) * n_rows, 100_000 / (1 + width / 400))
    length = _search_length(tune)
    # On a large table one trial takes more than that, so it is made only now and then.
    if sweep >= length or sweep % max(int(5 * n_rows / max(effort, 2e4)), 1):
        return plan
    cooled = min(sweep / (COOLING_SHARE * length), 1)
    return plan._replace(
        effort=int(effort / plan.rounds),
        slack=FIRST_SLACK * (LAST_SLACK / FIRST_SLACK) ** cooled,
        loose=is_rounded and sweep < LOOSE_SHARE * length,
    )


def with_jumps(plan: Plan, n_remembered: int) -> Plan:
    """Scale a plan's jumps to the number of partitions that the chain remembers."""
    return plan._replace(jumps=plan.jumps * max(n_remembered // REMEMBERED, 1))


def may_glide(n_rows: int, width: int, tune: int) -> bool:
    """Say whether a table has rows enough to need glides, and few enough to afford them."""
    most = 10**6 if tune >= LONG_TUNE else SMALL
    return n_rows > max(FEW_ROWS, 20 * width) and n_rows * width <= most


def with_glide(plan: Plan, remembered: Array) -> Plan:
    """Add a glide if the clusters overlap, as the last two remembered partitions show."""
    if len(remembered) < 2:
        return plan
    pairs = remembered[-1].astype(int) * LABELS + remembered[-2]
    shared = np.bincount(pairs, minlength=LABELS**2).reshape(LABELS, LABELS)
    matched = min(shared.max(axis=0).sum(), shared.max(axis=1).sum())
    return plan._replace(glide=GLIDE_STEPS) if matched < (1 - OVERLAP) * len(pairs) else plan


def meetings(tune: int) -> tuple[int, ...]:
    """Return the sweeps before which chains pool their memories. Each has searched alone first."""
    searched = _search_length(tune)
    return (searched, (searched + tune) // 2, tune) if tune >= LONG_TUNE else ()


def most_remembered(n_rows: int, tune: int) -> int:
    """Return how many partitions of its own a chain remembers."""
    return min(REMEMBERED * (2 if tune >= LONG_TUNE else 1), REMEMBERED_ROWS // n_rows)


def is_remembered(n_rows: int, sweep: int, tune: int) -> bool:
    """Say whether a chain remembers a sweep. Those are evenly spaced in the later tuning."""
    most, first = most_remembered(n_rows, tune), tune // 4
    due, before = ((sweep - first + step) * most // max(tune - first, 1) for step in (1, 0))
    return first <= sweep < tune and due > before


def defaults(model: Mixture, data: Any) -> dict[str, Any]:
    """Return the length of a run."""
    size = len(data) * max(model.component.width(data) / 200, 1)
    draws = DRAWS if size <= 5000 else DRAWS // 2 if size <= 20_000 else DRAWS // 5
    return {"draws": draws, "tune": draws // 4, "thin": 1, "chains": 4}


def longer_runs(model: Mixture, data: Any) -> list[Longer]:
    """Return the runs to try while the check is not ok, unless the table makes that a long wait."""
    n_rows, width = len(data), model.component.width(data)
    most_effort = MOST_WORK / (n_rows * (width + OVERHEAD))
    return [
        run._replace(most_effort=most_effort) for run in _ladder(model.component, n_rows, width)
    ]


def _ladder(component: Component, n_rows: int, width: int) -> list[Longer]:
    """Chains that are close only need more draws. Those that are apart need a longer search."""
    size = n_rows * width
    if 5000 < n_rows <= 10_000 and size <= SMALL and component.glides:
        # Their first run is half as long, and a longer search would cost more than it gains.
        return [Longer({"draws": DRAWS * 2**k}, r_hat) for k, r_hat in enumerate(LARGE_REACHES)]
    if n_rows > (5000 if component.conjugate else 2000) or size > 10**6:
        return []
    times = 2 if size <= SMALL else 1
    if not component.conjugate:
        return doubled(DRAWS, times)
    # The doublings apply again after the run that starts afresh.
    runs = [*doubled(DRAWS, times, CLOSE), Longer({"draws": DRAWS, "tune": 2000, "thin": 4})]
    if times == 1 or n_rows > 2000:
        return runs
    return [*runs, *doubled(DRAWS, 1, WITHIN_REACH), Longer({"draws": 8 * DRAWS}, VERY_CLOSE)]
