"""The driver of every Gibbs sampler: tuning, thinning, checkpoints and continuation.

Chains advance in short rounds and all stand at the same sweep between rounds. Stopping there
gives a rectangular set of draws, and going on from there gives what one longer run would. A round
also ends where the sampler wants its chains to meet.
"""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stickbreak.inference.chains import Tick, Workers, chain_generators, open_workers
from stickbreak.inference.runner import Chain, Draws, Settings
from stickbreak.inference.stacking import budget_stride, join, stack
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array

ROUND_SECONDS = 0.5
#: Rounds on an executor are longer, since each one sends the data and the state.
REMOTE_ROUND_SECONDS = 10.0
CHECKPOINT_SECONDS = 5.0

type Block = dict[str, Array]


class Sampler[State](ABC):
    """One model's Markov kernel on one data set. All chains share it, so it never changes.

    A state is a dataclass or NamedTuple of arrays and numbers that holds everything a chain
    depends on, and it must not depend on how many draws were asked for.
    """

    #: The memory that one kept draw will take in the finished fit, which sets the stride.
    bytes_per_draw: float
    #: The sweeps before which the chains `meet`. None may come after the tuning.
    meetings: Sequence[int] = ()

    @abstractmethod
    def start(self, rng: np.random.Generator, tick: Tick) -> State:
        """Return a chain's first state. A slow start may give up once ``tick(0)`` is True."""

    @abstractmethod
    def sweep(self, state: State, rng: np.random.Generator, index: int) -> State:
        """Make sweep number ``index``, counted from the start of tuning. It may work in place."""

    def meet(self, states: Sequence[State]) -> Sequence[State]:
        """Return the chains' states once each has learned from the others' tuning."""
        return states

    @abstractmethod
    def record(self, state: State) -> Block:
        """Return the small quantities that are kept at every draw, as numbers or fresh arrays."""

    @abstractmethod
    def snapshot(self, state: State) -> Block:
        """Return copies of the large arrays, which are kept at every stride-th draw."""


@dataclass(frozen=True)
class _Schedule:
    """Which sweeps are draws, and which draws keep their large arrays."""

    tune: int
    thin: int
    stride: int

    def draws_after(self, sweeps: int) -> int:
        return max(sweeps - self.tune, 0) // self.thin


def _start(sampler: Sampler, tick: Tick, rng: np.random.Generator) -> Chain:
    return Chain(sampler.start(rng, tick), rng)


def _advance(
    sampler: Sampler, schedule: _Schedule, until: int, chain: Chain
) -> tuple[Chain, Block, Block]:
    """Run one chain up to sweep ``until``, and return it with its records and snapshots."""
    state, records, snapshots = chain.state, [], []
    draw = schedule.draws_after(chain.sweeps)
    for index in range(chain.sweeps, until):
        state = sampler.sweep(state, chain.rng, index)
        if schedule.draws_after(index + 1) > draw:
            records.append(sampler.record(state))
            if draw % schedule.stride == 0:
                snapshots.append(sampler.snapshot(state))
            draw += 1
    return Chain(state, chain.rng, until), stack(records), stack(snapshots)


def _join_rounds(blocks: list[Block]) -> Block:
    """Join blocks of shape (chain, draw, ...) along the draws."""
    filled = [block for block in blocks if block]
    names = filled[-1] if filled else ()
    return {name: join([block[name] for block in filled], axis=1) for name in names}


class _Run:
    """The chains of one call to ``sample``, and their draws so far."""

    def __init__(self, sampler: Sampler, settings: Settings) -> None:
        self.sampler, self.settings = sampler, settings
        self.last_sweep = settings.sweeps
        self.chains: tuple[Chain, ...] = ()
        self.traces: list[Block] = []
        self.values: list[Block] = []
        require_memory(
            256.0 * settings.chains * settings.draws,
            f"Tracing {settings.chains} chains of {settings.draws:,} draws",
            "Ask for fewer draws, with a larger thin.",
        )
        stride = budget_stride(settings.chains, settings.draws, sampler.bytes_per_draw)
        if (earlier := settings.earlier) is not None:
            stride = max(stride, earlier.stride)
            step = stride // earlier.stride
            self.chains = copy.deepcopy(earlier.chains)
            self.traces.append(earlier.traces)
            self.values.append({name: kept[:, ::step] for name, kept in earlier.values.items()})
        self.schedule = _Schedule(settings.tune, settings.thin, stride)

    @property
    def sweeps(self) -> int:
        return self.chains[0].sweeps if self.chains else 0

    def start(self, workers: Workers) -> None:
        job = partial(_start, self.sampler, workers.tick)
        self.chains = tuple(workers.map(job, chain_generators(self.settings)))

    def advance(self, workers: Workers, sweeps: int) -> None:
        if self.sweeps in self.sampler.meetings:
            states = self.sampler.meet([chain.state for chain in self.chains])
            met = zip(self.chains, states, strict=True)
            self.chains = tuple(replace(chain, state=state) for chain, state in met)
        ahead = [sweep for sweep in self.sampler.meetings if sweep > self.sweeps]
        until = min(self.sweeps + sweeps, self.last_sweep, *ahead)
        steps = (until - self.sweeps) * len(self.chains)
        job = partial(_advance, self.sampler, self.schedule, until)
        self.chains, traces, values = zip(*workers.map(job, self.chains), strict=True)
        self.traces.append(stack(traces))
        self.values.append(stack(values))
        workers.progress(steps)

    def is_over(self, workers: Workers) -> bool:
        has_draws = self.schedule.draws_after(self.sweeps) > 0
        out_of_time = has_draws and time.monotonic() > self.settings.deadline
        return self.sweeps >= self.last_sweep or out_of_time or workers.progress(0)

    def draws(self) -> Draws:
        self.traces, self.values = [_join_rounds(self.traces)], [_join_rounds(self.values)]
        return Draws(
            self.values[0],
            self.traces[0],
            stride=self.schedule.stride,
            chains=self.chains,
            complete=self.sweeps >= self.last_sweep,
        )


def _run_rounds(run: _Run, workers: Workers) -> None:
    """Advance in rounds of a steady length, saving checkpoints for a tenth of the time at most."""
    seconds = ROUND_SECONDS if workers.local else REMOTE_ROUND_SECONDS
    sweeps, checkpoint_due = 1, 0.0
    while not run.is_over(workers):
        began, before = time.monotonic(), run.sweeps
        run.advance(workers, sweeps)
        ended = time.monotonic()
        sweeps = max(1, int((run.sweeps - before) * min(8, seconds / max(ended - began, 1e-6))))
        if run.settings.checkpoint and ended >= checkpoint_due:
            run.settings.checkpoint(run.draws())
            saved = time.monotonic()
            checkpoint_due = saved + max(CHECKPOINT_SECONDS, 10 * (saved - ended))


def sample(sampler: Sampler, settings: Settings) -> Draws:
    """Run ``settings.chains`` chains, or continue ``settings.earlier``, to ``settings.draws``.

    Ctrl-C returns the draws so far, or propagates if there are none yet. A runner may add keys
    to the result, but a run can be continued only from the sampler's own arrays, unchanged.
    """
    run = _Run(sampler, settings)
    with open_workers(settings, (run.last_sweep - run.sweeps) * settings.chains) as workers:
        if not run.chains:
            run.start(workers)
        with workers.progress.stopping_on_interrupt():
            _run_rounds(run, workers)
    draws = run.draws()
    if settings.checkpoint:
        settings.checkpoint(draws)
    if not draws.traces:
        raise KeyboardInterrupt
    return draws
