"""The collapsed Gibbs sweep over dense count tables, for LDA and the HDP.

With θ and φ integrated out, a token of word w in document d takes topic k with probability

    p(k) ∝ (n_dk + α_k) (n_wk + η_wk) / (n_k + Σ_v η_vk),

where the counts leave that token out. One token at a time, each draw would wait for the last.
So tokens go in batches that share no document and no word. Within a batch only n_k couples
them, and n_k stays above its value with the whole batch taken out. Putting that value in the
denominator gives an envelope of p from which every token of the batch is proposed at once. Each
proposal in turn is then accepted with probability p / envelope, nearly always, and otherwise
replaced by a draw from p itself. That is rejection sampling, so the sweep is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from stickbreak.processes.compiled import Array, compiled, kernel, pick
from stickbreak.processes.lanes import (
    LANES,
    at_most,
    gather,
    inlined,
    larger,
    load,
    repeat,
    store,
)

#: The most tokens in a batch.
BATCH = 32
#: The HDP's slot for all the topics that hold no token.
OTHER = 0
#: The least prior weight of a topic in use. A weight of zero marks a free slot.
LEAST_WEIGHT = 1e-200


class Tokens(NamedTuple):
    """Each token's document and word, in the order of a sweep, and where each batch starts."""

    documents: Array
    words: Array
    starts: Array


class Tables(NamedTuple):
    """Each token's topic, and the int32 counts n_dk, n_wk and n_k, in padded rows."""

    topics: Array
    document_topic: Array
    word_topic: Array
    totals: Array


class Priors(NamedTuple):
    """α_k, η_wk = eta[eta_row[w], k] and Σ_w η_wk. Words that seed no topic share one row."""

    alpha: Array
    eta: Array
    eta_row: Array
    eta_totals: Array


@kernel
def deal_tokens(documents: Array, words: Array, n_documents: int, n_words: int) -> Tokens:
    """Deal tokens into batches with no document or word twice, keeping close to their order.

    Each of ``BATCH`` seats holds a run of tokens of one word, and gives the next of them to the
    batch unless that document or word is already in it.
    """
    n_tokens = len(words)
    dealt = Tokens(
        np.empty(n_tokens, np.uint32),
        np.empty(n_tokens, np.uint32),
        np.empty(n_tokens + 1, np.int64),
    )
    document_batch, word_batch = np.zeros(n_documents, np.int64), np.zeros(n_words, np.int64)
    position, end = np.zeros(BATCH, np.int64), np.zeros(BATCH, np.int64)
    seated = done = batch = 0
    while done < n_tokens:
        dealt.starts[batch] = done
        batch += 1
        for seat in range(BATCH):
            if position[seat] == end[seat]:
                position[seat] = seated
                while seated < n_tokens and words[seated] == words[position[seat]]:
                    seated += 1
                end[seat] = seated
            i = position[seat]
            if i < end[seat] and max(document_batch[documents[i]], word_batch[words[i]]) < batch:
                dealt.documents[done], dealt.words[done] = documents[i], words[i]
                document_batch[documents[i]] = word_batch[words[i]] = batch
                position[seat] += 1
                done += 1
    dealt.starts[batch] = n_tokens
    return Tokens(dealt.documents, dealt.words, dealt.starts[: batch + 1])


@inlined
def _count(tables: Tables, document: int, word: int, topic: int | np.uint32, change: int) -> None:
    tables.document_topic[document, topic] += change
    tables.word_topic[word, topic] += change


@kernel
def count_tokens(tokens: Tokens, tables: Tables) -> None:
    """Add every token to empty count tables."""
    for i in range(len(tokens.words)):
        _count(tables, tokens.documents[i], tokens.words[i], tables.topics[i], 1)
        tables.totals[tables.topics[i]] += 1


@compiled(_nrt=False, no_cpython_wrapper=True)
def _draw_topic(
    tables: Tables, priors: Priors, document: int, word: int, weights: Array, uniform: float
) -> np.uint32:
    """Draw from p itself, in double precision, for a token that is out of the tables."""
    for k in range(len(weights)):
        weights[k] = (
            (tables.document_topic[document, k] + priors.alpha[k])
            * (tables.word_topic[word, k] + priors.eta[priors.eta_row[word], k])
            / (tables.totals[k] + priors.eta_totals[k])
        )
    return np.uint32(pick(weights, len(weights), uniform))


@kernel
def _open_topic(alpha: Array, gamma: float, uniform: float) -> np.uint32:
    """Break a Beta(1, γ) share off the weight of ``OTHER``, and return the slot that gets it."""
    slot, log_rest = OTHER + 1, np.log1p(-uniform) / gamma
    while alpha[slot] > 0:
        slot += 1
    alpha[slot] = max(-alpha[OTHER] * np.expm1(log_rest), LEAST_WEIGHT)
    alpha[OTHER] = max(alpha[OTHER] * np.exp(log_rest), LEAST_WEIGHT)
    return np.uint32(slot)


class _Envelope(NamedTuple):
    """The float32 factors of the envelope, and room for a batch's weights and proposals."""

    alpha: Array
    eta: Array
    eta_totals: Array
    inverse: Array
    #: How many of the batch's tokens each topic holds.
    taken: Array
    #: By group of eight topics, then seat, then lane: the sum of that lane's weights so far.
    running: Array
    #: Where each seat's lanes start within a group, and where its chosen lane is.
    seats: Array
    places: Array
    lane_ends: Array
    uniforms: Array
    proposals: Array


@kernel
def single(values: Array) -> Array:
    """Return a float32 copy of a C array."""
    copy = np.empty(values.shape, np.float32)
    for i in range(values.size):
        copy.flat[i] = values.flat[i]
    return copy


@kernel
def _new_envelope(priors: Priors) -> _Envelope:
    slots, seats = len(priors.alpha), np.empty(BATCH, np.int32)
    for seat in range(BATCH):
        seats[seat] = seat * LANES
    return _Envelope(
        single(priors.alpha),
        single(priors.eta),
        single(priors.eta_totals),
        np.zeros(slots, np.float32),
        np.zeros(slots, np.int32),
        np.zeros(slots * BATCH, np.float32),
        seats,
        np.empty(LANES, np.int32),
        np.empty((LANES, LANES), np.float32),
        np.zeros(BATCH, np.float32),
        np.empty(BATCH, np.int32),
    )


@inlined
def _weigh(
    tokens: Tokens,
    tables: Tables,
    eta_row: Array,
    envelope: _Envelope,
    start: int,
    size: int,
    width: int,
) -> None:
    """Find the envelope's weights for each token of a batch, which is out of n_dk and n_wk."""
    for k in range(0, width, LANES):
        least = load(tables.totals, (k,)) - load(envelope.taken, (k,))
        store(envelope.taken, (k,), 0)
        store(envelope.inverse, (k,), 1 / (least + load(envelope.eta_totals, (k,))))
    for seat in range(size):
        i = np.uint64(start + seat)
        document, word, sums = tokens.documents[i], tokens.words[i], repeat(0)
        prior = eta_row[word]
        for k in range(0, width, LANES):
            sums += (
                (load(tables.document_topic, (document, k)) + load(envelope.alpha, (k,)))
                * (load(tables.word_topic, (word, k)) + load(envelope.eta, (prior, k)))
                * load(envelope.inverse, (k,))
            )
            store(envelope.running, (k * BATCH + seat * LANES,), sums)


@inlined
def _propose(envelope: _Envelope, seat: int, width: int) -> None:
    """Draw from the envelopes of eight seats at once: first a lane, then a topic in that lane.

    Where single precision fails, by range or by rounding, the proposal is ``width`` or more.
    """
    running, ends, total = envelope.running, envelope.lane_ends, repeat(0)
    for j in range(LANES):
        total += gather(running, envelope.seats, seat, (width - LANES) * BATCH + j)
        store(ends, (j, 0), total)
    target = total * load(envelope.uniforms, (seat,))
    chosen = lane_start = repeat(0)
    for j in range(LANES - 1):
        passed = at_most(load(ends, (j, 0)), target)
        chosen += passed
        lane_start = larger(lane_start, passed * load(ends, (j, 0)))
    store(envelope.places, (0,), load(envelope.seats, (seat,)) + chosen)
    chosen += (at_most(total, 1e-30) + at_most(1e30, total)) * width
    for k in range(0, width, LANES):
        chosen += (
            at_most(gather(running, envelope.places, 0, k * BATCH), target - lane_start) * LANES
        )
    store(envelope.proposals, (seat,), chosen)


@kernel
def sweep_dense(
    rng: np.random.Generator,
    tokens: Tokens,
    tables: Tables,
    priors: Priors,
    gamma: float,
    first_batch: int,
) -> int:
    """Redraw each token's topic, from ``first_batch`` on, and return the next batch to do.

    A positive ``gamma`` makes this the HDP's sweep, in which a token that draws ``OTHER`` opens a
    topic. That sweep stops early if the next batch could run out of free slots.
    """
    documents, words, starts = tokens
    topics, totals = tables.topics, tables.totals
    envelope, weights = _new_envelope(priors), np.empty(len(totals))
    # Unsigned indices spare each look-up the test for a negative one.
    i: Any
    used: Any = 0
    free = 0
    for k in range(len(totals)):
        used = k + 1 if priors.alpha[k] > 0 else used
        free += priors.alpha[k] == 0

    for batch in range(first_batch, len(starts) - 1):
        start, size = starts[batch], starts[batch + 1] - starts[batch]
        if gamma > 0 and free < size:
            return batch
        for i in range(np.uint64(start), np.uint64(start + size)):
            _count(tables, documents[i], words[i], topics[i], -1)
            envelope.taken[topics[i]] += 1
        for seat in range(0, size, 2):
            bits = int(rng.random() * 2**48)
            envelope.uniforms[seat] = np.float32(bits >> 24) * np.float32(2**-24)
            envelope.uniforms[seat + 1] = np.float32(bits & (2**24 - 1)) * np.float32(2**-24)
        width = (used + LANES - 1) // LANES * LANES
        _weigh(tokens, tables, priors.eta_row, envelope, start, size, width)
        for seat in range(0, size, LANES):
            _propose(envelope, seat, width)

        # A uniform that passes a test u < a leaves u / a, a new uniform for the next test.
        valid, uniform = used, rng.random()
        for seat in range(size):
            i = np.uint64(start + seat)
            totals[topics[i]] -= 1
            topic = np.uint32(envelope.proposals[seat])
            if topic < valid:
                uniform *= envelope.inverse[topic] * (totals[topic] + priors.eta_totals[topic])
            if topic >= valid or uniform >= 1:
                topic = _draw_topic(tables, priors, documents[i], words[i], weights, rng.random())
                uniform = rng.random()
            if gamma > 0 and topic == OTHER:
                topic = _open_topic(priors.alpha, gamma, rng.random())
                envelope.alpha[OTHER], envelope.alpha[topic] = (
                    priors.alpha[OTHER],
                    priors.alpha[topic],
                )
                # The rest of the batch was proposed without this topic, so it draws from p.
                used, free, valid = max(used, topic + 1), free - 1, 0
            topics[i] = topic
            totals[topic] += 1
            _count(tables, documents[i], words[i], topic, 1)
    return len(starts) - 1
