"""The exact sampler of every mixture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components.base import lengthen
from stickbreak.components.operations import for_state
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels.mixture_glide import glide_clusters
from stickbreak.inference.kernels.mixture_memory import sketch
from stickbreak.inference.kernels.mixture_seating import SPARE_SLOTS, Seating
from stickbreak.inference.kernels.mixture_sweep import (
    Plan,
    draw_clusters,
    sweep_conjugate,
    sweep_explicit,
)
from stickbreak.inference.mcmc import Block, Sampler, sample
from stickbreak.inference.mixture_ascent import Ascent
from stickbreak.inference.mixture_plan import (
    POOLED_CHAINS,
    defaults,
    is_remembered,
    longer_runs,
    may_glide,
    meetings,
    most_remembered,
    plan_for,
    with_glide,
    with_jumps,
    with_search,
)
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.models.mixture import Mixture
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma

#: Statistics are counted afresh this often, so that rounding error never builds up.
RECOUNT_EVERY = 16
#: A chain starts on this many rows, and takes in the others in stages.
FIRST_STAGE_ROWS = 500
#: Clusters with more parameters than this seldom split by chance, so their chains start from a
#: variational fit of at most so many passes.
WIDE, START_PASSES = 200, 400


class MixtureState(NamedTuple):
    """One chain. ``weights`` follows ``seating.slots``, with the rest after the occupied ones."""

    component: Any
    seating: Seating
    weights: Array
    log_likelihood: float
    #: The partitions, as (partition, row), that the chain saw while it tuned.
    remembered: Array = np.zeros((0, 0), np.uint8)


def label_type(n_slots: int) -> type:
    """Return a small integer type that can number ``n_slots`` slots."""
    return np.int16 if n_slots < 2**15 else np.int32


class MixtureSampler(Sampler[MixtureState]):
    """A glide, jumps, split-merge moves, a collapsed and a conditional sweep, and α and the prior.

    Within the first ``tune`` sweeps it also searches, and remembers partitions to jump between.
    In a long tuning the chains pool those. A component that is not conjugate gets the conditional
    sweep alone.

    The slots are doubled whenever half are occupied. That can happen only a few times, so they
    put no limit on the chain.
    """

    def __init__(self, model: Mixture, data: Any, tune: int = 0) -> None:
        self.model, self.data, self.component = model, data, model.component
        self.rows = np.arange(len(data))
        self.width = self.component.width(data)
        self.plan = plan_for(len(data), self.width)
        self.remembers = self.component.conjugate and self.plan.jumps > 0
        self.tune, self.meetings = tune, meetings(tune) if self.remembers else ()
        self.glides = self.component.glides and may_glide(len(data), self.width, tune)
        self.is_rounded = self.component.has_rounded_values()
        self.recounts = self.component.has_latent_values(data)
        self.label_type = label_type(len(data))
        clusters = min(model.process["n_components"] or np.inf, 2 + np.sqrt(len(data)), 50)
        self.bytes_per_draw = 16.0 * clusters * self.width + 4.0 * len(data)

    def seated(
        self, component: Any, assignments: Array, alpha: float | None = None
    ) -> MixtureState:
        """Return the chain with this component state, and each row in the given slot (or −1)."""
        prior, process = self.model.concentration, self.model.process
        first, shape, rate = (
            (prior.mean, prior.shape, prior.rate) if isinstance(prior, Gamma) else (prior, 0.0, 0.0)
        )
        n_slots = len(getattr(component, self.component.slot_fields[0]))
        sizes = np.bincount(assignments[assignments >= 0], minlength=n_slots)
        seating = Seating(
            assignments=assignments.astype(np.int64),
            sizes=sizes,
            slots=np.argsort(sizes == 0, kind="stable"),
            count=np.array([np.count_nonzero(sizes)]),
            alpha=np.array([alpha or first]),
            discount=process["discount"],
            limit=process["n_components"] or 0,
            shape=shape,
            rate=rate,
        )
        return self._with_room(MixtureState(component, seating, np.zeros(n_slots), 0.0))

    def _with_room(self, state: MixtureState) -> MixtureState:
        seating, n_slots = state.seating, len(state.weights)
        if n_slots >= 2 * seating.count[0] + SPARE_SLOTS + 8:
            return state
        wider = 2 * n_slots + SPARE_SLOTS + 8
        slots = np.append(seating.slots, np.arange(n_slots, wider))
        return state._replace(
            component=self.component.widen(state.component, wider),
            seating=seating._replace(sizes=lengthen(seating.sizes, wider), slots=slots),
            weights=lengthen(state.weights, wider),
        )

    def advance(
        self, state: MixtureState, rng: np.random.Generator, rows: Array, plan: Plan
    ) -> MixtureState:
        """Make the moves of ``plan`` on ``rows``, which must include every seated row."""
        state = self._with_room(state)
        component, seating, weights, _, remembered = state
        if plan.glide:
            for_state(glide_clusters, component)(component, seating, rng, plan.glide)
            plan = plan._replace(update=False, recount=True)
        arguments = component, seating, rng, rows, plan, weights
        if self.component.conjugate:
            fit = for_state(sweep_conjugate, component)(*arguments, remembered)
        else:
            fit = for_state(sweep_explicit, component)(*arguments)
        return state._replace(log_likelihood=fit)

    def start(self, rng: np.random.Generator, tick: Tick) -> MixtureState:
        """Start from this chain's own variational fit if clusters are wide, and else at random."""
        if self.width <= WIDE or not self.component.conjugate:
            return self._scatter(rng, tick)
        ascent = Ascent(self.model, self.data, rng, lambda steps=1: tick(0), START_PASSES)
        labels = ascent.run().labels
        draw_only = Plan(1, 0, 0, 0, update=False, conditional=False)
        return self.advance(self.seated(ascent.state, labels), rng, self.rows, draw_only)

    def _scatter(self, rng: np.random.Generator, tick: Tick) -> MixtureState:
        """Scatter a few rows over many clusters, then settle them and take in more, in stages."""
        n, order = len(self.rows), rng.permutation(self.rows)
        size, component = min(n, FIRST_STAGE_ROWS), self.component.new_state(self.data, 32)
        n_clusters = min(self.model.process["n_components"] or n, 1 + size // 10, 20)
        if not self.component.conjugate:
            for_state(draw_clusters, component)(component, rng, np.arange(n_clusters))
            return self.seated(component, rng.integers(n_clusters, size=n))
        assignments = np.full(n, -1)
        assignments[order[:n_clusters]] = np.arange(n_clusters)
        state = self.seated(component, assignments)
        while True:
            seat_all = Plan(1, 0, 0, size, update=size > FIRST_STAGE_ROWS, conditional=False)
            state = self.advance(state, rng, order[:size], seat_all)
            if size == n:
                return state
            rows = np.sort(order[:size])
            for _ in range(max(30_000 // size, 5)):
                if not tick(0):
                    state = self.advance(state, rng, rows, plan_for(size, self.width))
            size = min(4 * size, n)

    def sweep(self, state: MixtureState, rng: np.random.Generator, index: int) -> MixtureState:
        plan = self.plan._replace(recount=self.recounts or index % RECOUNT_EVERY == 0)
        plan = with_search(plan, len(self.rows), self.width, index, self.tune, self.is_rounded)
        plan = with_glide(plan, state.remembered) if self.glides else plan
        state = self.advance(state, rng, self.rows, with_jumps(plan, len(state.remembered)))
        if not (self.remembers and is_remembered(len(self.rows), index, self.tune)):
            return state
        return state._replace(remembered=np.stack([*state.remembered, sketch(state.seating)]))

    def meet(self, states: Sequence[MixtureState]) -> list[MixtureState]:
        """Let every chain jump between the partitions that any of them saw."""
        pooled = np.unique(np.concatenate([state.remembered for state in states]), axis=0)
        most = POOLED_CHAINS * most_remembered(len(self.rows), self.tune)
        pooled = pooled[np.linspace(0, len(pooled) - 1, min(len(pooled), most)).round().astype(int)]
        return [state._replace(remembered=pooled) for state in states]

    def _small(self, state: MixtureState) -> Block:
        seating = state.seating
        small = {"n_clusters": seating.count[0], **self.component.shared(state.component)}
        return small | {"alpha": seating.alpha[0]} if seating.shape else small

    def record(self, state: MixtureState) -> Block:
        return self._small(state) | {"log_likelihood": np.asarray(state.log_likelihood)}

    def snapshot(self, state: MixtureState) -> Block:
        seating, count = state.seating, state.seating.count[0]
        slots = seating.slots[:count]
        return {
            "assignments": seating.slots.argsort().astype(self.label_type)[seating.assignments],
            "sizes": seating.sizes[slots],
            "weights": state.weights[:count].copy(),
            "rest": state.weights[count],
            **self.component.parameters(state.component, slots),
            **self._small(state),
        }


def _run(model: Mixture, data: Any, settings: Settings) -> Draws:
    return sample(MixtureSampler(model, data, settings.tune), settings)


GIBBS = Runner(_run, defaults, longer_runs)
