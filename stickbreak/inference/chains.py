"""Seeding chains and running them side by side."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from stickbreak.inference.progress import Progress
from stickbreak.inference.runner import Settings

#: ``tick()`` counts one step (``tick(0)`` none), and returns True when the job should stop.
type Tick = Callable[..., bool]


def keep_going(steps: int = 1) -> bool:
    """The tick of a job that nobody watches."""
    return False


@dataclass(frozen=True)
class Workers:
    """Threads, or the user's executor, with the progress bar of the work that they do."""

    executor: Executor
    progress: Progress
    local: bool

    @property
    def tick(self) -> Tick:
        """The tick to hand to a job. The bar cannot travel to another process."""
        return self.progress if self.local else keep_going

    def map[A, B](self, job: Callable[[A], B], items: Iterable[A]) -> list[B]:
        """Return ``job(item)`` for each item, waking often enough to hear Ctrl-C."""
        futures = [self.executor.submit(job, item) for item in items]
        while wait(futures, timeout=0.1).not_done:
            pass
        return [future.result() for future in futures]


@contextmanager
def open_workers(settings: Settings, steps: int) -> Iterator[Workers]:
    """Provide workers for chains that take ``steps`` steps in all."""
    with ExitStack() as stack:
        progress = Progress(settings, steps)
        stack.callback(progress.close)
        if settings.executor is not None:
            yield Workers(settings.executor, progress, local=False)
            return
        if settings.chains > 1:
            stack.enter_context(threadpool_limits(1, user_api="blas"))
        threads = ThreadPoolExecutor(settings.cores, thread_name_prefix="stickbreak")
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        yield Workers(threads, progress, local=True)


def chain_generators(settings: Settings) -> list[np.random.Generator]:
    """Return one independent generator for each chain."""
    return [settings.rng("chain", chain) for chain in range(settings.chains)]


def _unless_stopped[T](
    job: Callable[[np.random.Generator, Tick], T], tick: Tick, rng: np.random.Generator
) -> T | None:
    return None if tick(0) else job(rng, tick)


def run_chains[T](
    job: Callable[[np.random.Generator, Tick], T], settings: Settings
) -> tuple[list[T], bool]:
    """Run ``job(rng, tick)`` once for each chain, as an optimiser's restarts do.

    The job calls ``tick()`` after each of its at most ``settings.tune`` steps, and returns what
    it has when that gives True. To run on an executor it must be picklable.

    Returns
    -------
    results, complete
        After Ctrl-C, ``complete`` is False and chains that had not begun are left out.
    """
    with (
        open_workers(settings, settings.chains * settings.tune) as workers,
        workers.progress.stopping_on_interrupt(),
    ):
        outcomes = workers.map(
            partial(_unless_stopped, job, workers.tick), chain_generators(settings)
        )
        results = [outcome for outcome in outcomes if outcome is not None]
        if not results:
            raise KeyboardInterrupt
        return results, not workers.progress.stop.is_set()
