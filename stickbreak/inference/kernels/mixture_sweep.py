"""The sweeps of the mixture sampler. Every move after the tuning leaves the posterior as it is."""

import math
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components import operations as op
from stickbreak.components.operations import inner
from stickbreak.components.reference import refer
from stickbreak.inference.kernels.mixture_draft import Draft, blank_draft, random_below
from stickbreak.inference.kernels.mixture_jump import jump_between
from stickbreak.inference.kernels.mixture_memory import Memory, recall
from stickbreak.inference.kernels.mixture_search import search
from stickbreak.inference.kernels.mixture_seating import (
    Seating,
    choose,
    close,
    draw_weights,
    has_room,
    move,
    reset,
    update_alpha,
)
from stickbreak.inference.kernels.mixture_split_merge import split_or_merge
from stickbreak.processes.compiled import Array, kernel

#: The split-merge attempts that a round makes on average, however large their clusters.
_WHOLE_TABLE_ATTEMPTS = 0.4


class Plan(NamedTuple):
    """How much of each move one draw makes."""

    #: Rounds of all the moves below.
    rounds: int
    #: Split-merge attempts, and the rows above which an attempt is made only now and then.
    attempts: int
    budget: int
    #: Rows that are reseated with the parameters integrated out.
    visits: int
    #: Whether a round begins with the component's own update, which needs its parameters.
    update: bool = True
    #: Whether it then counts the statistics afresh, as it must if latent values moved.
    recount: bool = True
    #: Whether the last round is followed by reseating every row given the parameters.
    conditional: bool = True
    #: Rows around which jumps between remembered partitions are tried.
    jumps: int = 0
    #: The predictive densities that the search may take, and its slack. Only for tuning.
    effort: int = 0
    slack: float = 0.0
    #: Whether rounded values are drawn as if no row were seated. Only for tuning, too.
    loose: bool = False
    #: The steps of a glide that comes before all these, and takes the update with it.
    glide: int = 0


@inner
def _tally(state: Any, seating: Seating, rows: Array, recount: bool) -> None:
    """Bring every cluster up to date with the prior and, if ``recount``, with its rows."""
    slots = seating.slots[: seating.count[0] + 1]
    if recount:
        for slot in slots:
            op.clear(state, slot)
        for row in rows:
            if seating.assignments[row] >= 0:
                op.add_row(state, seating.assignments[row], row, 1.0)
    for slot in slots:
        op.refresh(state, slot)


@inner
def _regroup(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    rows: Array,
    plan: Plan,
    draft: Draft,
    memory: Memory,
) -> None:
    """Make the moves that change many rows at once."""
    draft, memory = refer(draft), refer(memory)
    search(state, seating, rng, rows, draft, plan.effort, plan.slack)
    for _ in range(plan.jumps if len(memory.partitions) > 1 else 0):
        jump_between(state, seating, rng, draft, memory)
    for _ in range(plan.attempts):
        least = _WHOLE_TABLE_ATTEMPTS / plan.attempts
        split_or_merge(state, seating, rng, rows, plan.budget, least, draft)


@inner
def _reseat_collapsed(
    state: Any, seating: Seating, row: int, uniform: float, logs: Array, weights: Array
) -> None:
    """Draw z_i = k with probability ∝ (n_k − d) p(x_i | the other rows of k)."""
    own = seating.assignments[row]
    if own >= 0 and seating.sizes[own] == 1:
        close(seating, own)
        reset(state, own)
        own = -1
    count = seating.count[0]
    op.log_predictives(state, row, own, seating.slots[: count + 1], logs)
    slot = choose(seating, own, has_room(seating, count), logs, weights, uniform)[0]
    if slot != own:
        move(seating, row, own, slot)
        op.shift_row(state, slot, row, 1.0)
        if own >= 0:
            op.shift_row(state, own, row, -1.0)
        if seating.count[0] > count:
            reset(state, seating.slots[count + 1])


@inner
def _reseat_conditional(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    rows: Array,
    conjugate: bool,
    block: Array,
    logs: Array,
    weights: Array,
) -> float:
    """Draw z_i = k with probability ∝ (n_k − d) f(x_i | θ_k), for a block of rows in turn.

    The densities are computed for the whole block at once. A new cluster has the prior predictive
    if the component is conjugate (Neal 2000, algorithm 2), and otherwise the parameters that
    stand ready (Favaro & Teh 2013). A row with imputed gaps moves on its observed cells alone, so
    it neither opens nor closes a cluster here. Returns Σ_i log p(x_i | θ, the others' seats).
    """
    if not conjugate:
        op.draw_cluster(state, rng, seating.slots[seating.count[0]])
    op.log_densities(state, rows, seating.slots[: seating.count[0] + 1 - conjugate], block)
    total = -len(rows) * math.log(max(len(seating.assignments) - 1 + seating.alpha[0], 1.0))
    for b in range(len(rows)):
        row = rows[b]
        own, imputed = seating.assignments[row], op.is_imputed(state, row)
        if seating.sizes[own] == 1:
            if imputed:
                total += block[own, b]
                continue
            close(seating, own)
            reset(state, own)
            own = -1
        count = seating.count[0]
        ready = seating.slots[count : count + 1]
        for slot in seating.slots[: count + 1]:
            logs[slot] = block[slot, b]
        op.log_predictives(state, row, -1, ready, logs)
        may_open = has_room(seating, count) and not imputed
        slot, log_total = choose(seating, own, may_open, logs, weights, rng.random())
        total += log_total
        if slot != own:
            move(seating, row, own, slot)
            op.add_row(state, slot, row, 1.0)
            if own >= 0:
                op.add_row(state, own, row, -1.0)
        if seating.count[0] > count:
            op.refresh(state, slot)
            reset(state, seating.slots[count + 1])
            drawn = ready if conjugate else seating.slots[count + 1 : count + 2]
            op.draw_cluster(state, rng, drawn[0])
            op.log_densities(state, rows, drawn, block)
    return total


@inner
def _draw_all(state: Any, rng: np.random.Generator, slots: Array) -> None:
    for slot in slots:
        op.refresh(state, slot)
        op.draw_cluster(state, rng, slot)


@kernel
def sweep_conjugate(
    state: Any,
    seating: Seating,
    rng: np.random.Generator,
    rows: Array,
    plan: Plan,
    weights: Array,
    remembered: Array,
) -> float:
    """Make one draw's moves on ``rows``, leave its weights in ``weights``, and return its fit.

    Rows assigned to −1 are seated by a plan that visits every row and regroups none.
    """
    state, seating = refer(state), refer(seating)
    n, n_slots = len(rows), len(seating.slots)
    logs, block = np.empty(n_slots), np.empty((n_slots, op.BLOCK))
    draft, memory = blank_draft(n, n_slots), recall(remembered, n_slots, state.stats.shape[1])
    terms, fit = np.empty((n_slots, 4)), 0.0
    for _ in range(plan.rounds):
        if plan.update:
            op.update(state, rng, seating.assignments, seating.slots[: seating.count[0]])
        if plan.loose:
            op.update(state, rng, np.full_like(seating.assignments, -1), seating.slots[:0])
        _tally(state, seating, rows, plan.recount)
        _regroup(state, seating, rng, rows, plan, draft, memory)
        for visit in range(plan.visits):
            row = rows[visit % n if plan.visits >= n else random_below(rng, n)]
            _reseat_collapsed(state, seating, row, rng.random(), logs, weights)
        _draw_all(state, rng, seating.slots[: seating.count[0]])
        if seating.shape > 0:
            update_alpha(seating, rng, n, terms)
    for first in range(0, n if plan.conditional else 0, op.BLOCK):
        some = rows[first : first + op.BLOCK]
        fit += _reseat_conditional(state, seating, rng, some, True, block, logs, weights)
    draw_weights(seating, rng, logs, weights)
    return fit


@kernel
def sweep_explicit(
    state: Any, seating: Seating, rng: np.random.Generator, rows: Array, plan: Plan, weights: Array
) -> float:
    """Do the same for a component that is not conjugate. Every row must be seated."""
    state, seating = refer(state), refer(seating)
    n_slots = len(seating.slots)
    logs, block = np.empty(n_slots), np.empty((n_slots, op.BLOCK))
    terms, fit = np.empty((n_slots, 4)), 0.0
    for _ in range(plan.rounds):
        op.update(state, rng, seating.assignments, seating.slots[: seating.count[0]])
        if seating.shape > 0:
            update_alpha(seating, rng, len(rows), terms)
        fit = 0.0
        for first in range(0, len(rows), op.BLOCK):
            some = rows[first : first + op.BLOCK]
            fit += _reseat_conditional(state, seating, rng, some, False, block, logs, weights)
    draw_weights(seating, rng, logs, weights)
    return fit


@kernel
def draw_clusters(state: Any, rng: np.random.Generator, slots: Array) -> None:
    """Draw the parameters of some slots."""
    _draw_all(refer(state), rng, slots)
