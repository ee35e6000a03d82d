"""One numbering for the topics of every draw and chain."""

from typing import NamedTuple

import numpy as np

from stickbreak.diagnostics.relabel import align, by_size, match, permute
from stickbreak.inference.runner import Draws
from stickbreak.processes.compiled import Array

#: Single draws are told apart by this many of the most frequent words.
MATCHING_WORDS = 2000
#: The centres that draws are matched to are refined on about this many multiplications a round.
_ROUND_WORK = 2**28
#: An HDP's smallest topics, up to this share of the tokens together, are pooled as ``other``.
POOLED_SHARE = 0.01


class Means(NamedTuple):
    """Each chain's posterior means, with topics on the last axis of all but ``phi``."""

    phi: Array
    theta: Array
    alpha: Array
    tokens: Array


def _align(roots: Array) -> Array:
    """Match every draw to the centres that some of them, evenly spaced, settle on."""
    step = min(1 + roots.size * roots.shape[1] // _ROUND_WORK, 1 + len(roots) // 8)
    some = roots[::-step][::-1]
    return match(permute(some, align(some)).mean(axis=0) @ roots.swapaxes(1, 2))


def order_draws(phi: Array, word_counts: Array, n_fixed: int) -> Array:
    """Return the order (chain, draw, topic) that undoes label switching within each chain.

    Topics are compared by Hellinger distance. The first ``n_fixed`` keep their labels.
    """
    n_chains, n_draws, n_topics, _ = phi.shape
    order = np.tile(np.arange(n_topics), (n_chains, n_draws, 1))
    if n_draws < 2 or n_topics - n_fixed < 2:
        return order
    roots = np.sqrt(phi[:, :, n_fixed:].take(by_size(word_counts)[:MATCHING_WORDS], axis=3))
    free = np.array([_align(chain) for chain in roots])
    if (free != free[:, -1:]).any(axis=1).all():
        # Where every label wanders, aligning chains apart could settle on unlike conventions.
        free = _align(roots.reshape(-1, *roots.shape[2:])).reshape(free.shape)
    order[..., n_fixed:] = free + n_fixed
    return order


def _normalised(values: Array) -> Array:
    totals = values.sum(axis=-1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


def chain_means(draws: Draws, order: Array, lengths: Array) -> Means:
    """Return the runner's running means, but from aligned draws for topics whose label moved."""
    names = ("phi_mean", "theta_mean", "alpha_mean", "topic_tokens")
    phi, theta, alpha, tokens = (np.array(draws.extras[name]) for name in names)
    prior_weights = draws.values.get("weights", draws.values.get("alpha"))
    for chain, steps in enumerate(order):
        moved = np.flatnonzero((steps != np.arange(steps.shape[1])).any(axis=0))
        if not len(moved):
            continue
        picked = steps[:, moved]
        topics = permute(draws.values["phi"][chain], picked).mean(axis=0, dtype=float)
        phi[chain, moved] = _normalised(topics)
        shares = permute(draws.values["theta"][chain], picked, axis=2)
        theta[chain][:, moved] = shares.mean(axis=0, dtype=float)
        theta[chain] = _normalised(theta[chain])
        tokens[chain, moved] = tokens[chain, moved].sum() * _normalised(
            (lengths + 1e-9) @ theta[chain][:, moved]
        )
        if prior_weights is not None:
            weights = permute(prior_weights[chain], picked).mean(axis=0)
            alpha[chain, moved] = alpha[chain, moved].sum() * _normalised(weights)
    return Means(phi, theta, alpha, tokens)


def lasting_topics(weights: Array, tokens: Array) -> Array:
    """Return an HDP chain's slots that most draws use, by size, without the smallest.

    ``weights`` (draw, slot) is aligned, and slot 0 holds the unoccupied topics.
    """
    slots = 1 + by_size(tokens[1:])
    slots = slots[(weights[:, slots] > 0).mean(axis=0) >= 0.5]
    from_here_on = np.cumsum(tokens[slots][::-1])[::-1]
    return slots[from_here_on > POOLED_SHARE * tokens.sum()]


def match_chains(phi: Array, reference: int, shown: Array, n_fixed: int) -> Array:
    """Return each chain's label (chain, topic) for the reference chain's ``shown`` labels."""
    labels = np.tile(shown, (len(phi), 1))
    free = shown >= n_fixed
    if free.any():
        wanted = np.sqrt(phi[reference, shown[free]])
        for chain in np.delete(np.arange(len(phi)), reference):
            labels[chain, free] = n_fixed + match(wanted @ np.sqrt(phi[chain, n_fixed:]).T)
    return labels


def select_shares(shares: Array, order: Array, pool: bool) -> Array:
    """Order the last axis of (n, ..., label) by ``order`` (n, topic); ``pool`` adds the rest."""
    chosen = permute(shares, order, axis=shares.ndim - 1)
    if not pool:
        return chosen
    left = _left_out(order, shares.shape[-1]).astype(shares.dtype)
    return np.concatenate([chosen, np.einsum("n...k,nk->n...", shares, left)[..., None]], axis=-1)


def select_topics(phi: Array, order: Array, weights: Array | None) -> Array:
    """Order the topics of (n, label, word). With ``weights``, the rest are blended and put last.

    A topic that a draw lacks gets the prior mean, which is uniform.
    """
    chosen = phi[np.arange(len(phi))[:, None], order]
    if weights is None:
        return chosen
    left = _normalised(weights * _left_out(order, phi.shape[1])).astype(phi.dtype)
    chosen = np.concatenate([chosen, left[:, None] @ phi], axis=1)
    chosen[~chosen.any(axis=2)] = 1 / phi.shape[2]
    return chosen


def _left_out(order: Array, n_labels: int) -> Array:
    left = np.ones((len(order), n_labels), bool)
    np.put_along_axis(left, order, False, axis=1)
    return left
