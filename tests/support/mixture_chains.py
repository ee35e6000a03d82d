"""One chain of the mixture sampler, driven move by move."""

import numpy as np

from stickbreak.inference.chains import keep_going
from stickbreak.inference.mixture_gibbs import MixtureSampler


def begin(model, table, tune=0):
    data, rng = model.prepare(table), np.random.default_rng(1)
    sampler = MixtureSampler(model.resolve(data), data, tune)
    return sampler, sampler.start(rng, keep_going), rng


def run(model, table, plan=None, draws=2500):
    """Return one chain's assignments and small quantities, under a plan or else the default."""
    sampler, state, rng = begin(model, table)
    seats, records = [], []
    for index in range(draws):
        if plan:
            state = sampler.advance(state, rng, sampler.rows, plan)
        else:
            state = sampler.sweep(state, rng, index)
            records.append(sampler.record(state))
        seats.append(state.seating.assignments.copy())
    small = {name: np.array([[r[name] for r in records]]) for name in records[0]} if records else {}
    return np.array([seats]), small
