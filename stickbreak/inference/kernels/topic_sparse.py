"""The collapsed Gibbs sweep for LDA with many topics, of which each word uses few.

With f_k = (n_dk + α_k) / (n_k + V η), a token's conditional splits in two (Yao, Mimno &
McCallum 2009):

    p(k) ∝ f_k n_wk + f_k η.

Tokens go document by document, so a draw changes only two entries of f. The first part needs
only the topics in the word's list. The second needs only Σ f_k, unless the draw lands in it.
"""

from typing import NamedTuple

import numpy as np

from stickbreak.inference.kernels.topic_dense import Priors, Tables, Tokens, single
from stickbreak.processes.compiled import Array, kernel
from stickbreak.processes.lanes import (
    LANES,
    at_most,
    count_positive,
    equal,
    gather,
    inlined,
    lane,
    load,
    prefetch,
    repeat,
    spread_sum,
    store,
    sums_before,
)

#: How many tokens ahead a word's list is fetched from memory.
_AHEAD = 6


class WordLists(NamedTuple):
    """Each word's topics with n_wk > 0, in no order.

    Word w has ``lengths[w]`` entries from ``starts[w]``, with room for as many as it can ever
    need, in whole lanes. Unused entries have a count of 0 and the topic one past the padded row.
    """

    starts: Array
    lengths: Array
    topics: Array
    counts: Array


@kernel
def fill_lists(word_topic: Array, lists: WordLists) -> None:
    """Enter the non-zero counts into empty lists."""
    for word in range(len(word_topic)):
        for topic in range(word_topic.shape[1]):
            if word_topic[word, topic] > 0:
                entry = lists.starts[word] + lists.lengths[word]
                lists.topics[entry], lists.counts[entry] = topic, word_topic[word, topic]
                lists.lengths[word] += 1


@inlined
def _copy_lists(lists: WordLists, word_topic: Array, times: int) -> None:
    """Set the listed entries of the full table to ``times`` their counts."""
    for word in range(len(word_topic)):
        for entry in range(lists.starts[word], lists.starts[word] + lists.lengths[word]):
            word_topic[word, np.uint32(lists.topics[entry])] = times * lists.counts[entry]


@inlined
def _pick_entry(running: Array, width: int, sums: object, target: float) -> int:
    """Return the entry at which weights laid end to end, lane after lane, pass ``target``.

    ``running`` holds each lane's running sum, and ``sums`` the last of these. Rounding can carry
    the search past the end, or onto an entry of no weight, about once in ten million draws.
    """
    starts = sums_before(sums)
    chosen = (count_positive(at_most(starts, target)) - 1) & (LANES - 1)
    passed = repeat(0)
    for j in range(0, width, LANES):
        passed += at_most(load(running, (j,)), target - starts)
    return int(lane(passed, chosen)) * LANES + chosen


@inlined
def _pick_any_topic(factor: Array, width: int, running: Array, uniform: float) -> int:
    """Return k with probability proportional to f_k."""
    sums = repeat(0)
    for k in range(0, width, LANES):
        sums += load(factor, (k,))
        store(running, (k,), sums)
    return _pick_entry(running, width, sums, spread_sum(sums) * uniform)


@inlined
def _marked_entry(place: object) -> int:
    """Return the entry that one lane marks, by holding the end of that entry's group of lanes."""
    return int(lane(spread_sum(place), 0)) - 1 - count_positive(sums_before(place))


@inlined
def _find(lists: WordLists, word: int, topic: int | np.uint32) -> int:
    """Return the entry of a topic in a word's list, or the first unused one."""
    start, length = lists.starts[word], lists.lengths[word]
    for j in range(0, length, LANES):
        found = equal(load(lists.topics, (start + j,)), topic)
        if count_positive(found):
            return start + j + LANES - 1 - count_positive(sums_before(found))
    return start + length


@inlined
def _take_from_list(lists: WordLists, word: int, entry: int, unused: int) -> None:
    lists.counts[entry] -= 1
    if lists.counts[entry] == 0:
        lists.lengths[word] -= 1
        last = lists.starts[word] + lists.lengths[word]
        lists.topics[entry], lists.counts[entry] = lists.topics[last], lists.counts[last]
        lists.topics[last], lists.counts[last] = unused, 0


@inlined
def _move_token(
    tables: Tables, priors: Priors, factor: Array, document: int, topic: int, change: int
) -> float:
    """Change n_dk and n_k, and return the change that this makes to f_k."""
    tables.document_topic[document, topic] += change
    tables.totals[topic] += change
    before = factor[topic]
    factor[topic] = (tables.document_topic[document, topic] + priors.alpha[topic]) / (
        tables.totals[topic] + priors.eta_totals[topic]
    )
    return np.float64(factor[topic]) - before


@kernel
def sweep_sparse(
    rng: np.random.Generator,
    tokens: Tokens,
    tables: Tables,
    priors: Priors,
    lists: WordLists,
) -> None:
    """Redraw each token's topic. ``tokens.starts`` marks documents, and all words share one η.

    The lists stand in for the full table n_wk, which is cleared first and written again last.
    """
    words, starts = tokens.words, tokens.starts
    topics, width, eta = tables.topics, len(priors.alpha), priors.eta[0, 0]
    alpha = single(priors.alpha)
    factor, running = np.zeros(width + 1, np.float32), np.empty(width, np.float32)
    _copy_lists(lists, tables.word_topic, 0)
    for document in range(len(starts) - 1):
        first, end = np.uint64(starts[document]), np.uint64(starts[document + 1])
        sums = repeat(0)
        for k in range(0, width, LANES):
            share = load(tables.document_topic, (document, k)) + load(alpha, (k,))
            share = share / (load(tables.totals, (k,)) + priors.eta_totals[0])
            store(factor, (k,), share)
            sums += share
        factor_sum = np.float64(lane(spread_sum(sums), 0))
        for i in range(first, end):
            ahead = lists.starts[words[min(i + np.uint64(_AHEAD), np.uint64(len(words) - 1))]]
            prefetch(lists.topics, (ahead,))
            prefetch(lists.counts, (ahead,))
            word, old = words[i], topics[i]
            start, length = lists.starts[word], lists.lengths[word]
            uniform = rng.random()
            factor_sum += _move_token(tables, priors, factor, document, old, -1)
            sums, place = repeat(0), repeat(0)
            for j in range(0, length, LANES):
                is_old = equal(load(lists.topics, (start + j,)), old)
                place += is_old * (j + LANES)
                others = load(lists.counts, (start + j,)) - is_old
                sums += others * gather(factor, lists.topics, start + j, 0)
                store(running, (j,), sums)
            listed = lane(spread_sum(sums), 0)
            target = uniform * (listed + eta * factor_sum)
            own = start + _marked_entry(place)
            new = old
            if target < listed:
                entry = _pick_entry(running, length, sums, target)
                if entry < length:
                    new = np.uint32(lists.topics[start + entry])
                    lists.counts[start + entry] += 1
                    _take_from_list(lists, word, own, width)
            else:
                topic = _pick_any_topic(factor, width, running, rng.random())
                if topic < width and factor[topic] > 0:
                    new = np.uint32(topic)
                    _take_from_list(lists, word, own, width)
                    entry = _find(lists, word, new)
                    lists.lengths[word] += lists.counts[entry] == 0
                    lists.topics[entry] = new
                    lists.counts[entry] += 1
            topics[i] = new
            factor_sum += _move_token(tables, priors, factor, document, new, 1)
    _copy_lists(lists, tables.word_topic, 1)
