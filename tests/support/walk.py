"""A random walk, as the simplest sampler that the chain driver can run."""

import signal
import time
from dataclasses import dataclass

import numpy as np

from stickbreak.inference.mcmc import Sampler


@dataclass
class Walk(Sampler):
    bytes_per_draw: float = 8
    interrupt_at: int = -1
    meetings: tuple = ()

    def start(self, rng, tick):
        return 0.0

    def sweep(self, state, rng, index):
        if index == self.interrupt_at:
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.3)
        return state + rng.normal()

    def meet(self, states):
        return [sum(states)] * len(states)

    def record(self, state):
        return {"position": state}

    def snapshot(self, state):
        return {"ragged": np.full(1 + (state > 0), state)}
