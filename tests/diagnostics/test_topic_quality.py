import math

import numpy as np
import pytest
import scipy.sparse as sp

import stickbreak as sb
from stickbreak.diagnostics.topic_quality import npmi, perplexity, split_documents


def test_a_split_halves_each_document_whatever_is_beside_it():
    corpus = sb.Corpus(np.random.default_rng(0).poisson(0.4, (60, 12)))
    seen, held_out = split_documents(corpus.matrix, 0)
    assert (seen + held_out != corpus.matrix).nnz == 0
    assert held_out.data.min() > 0
    np.testing.assert_array_equal(seen.sum(axis=1), corpus.lengths // 2)
    assert (split_documents(corpus.take([7, 3]).matrix, 0)[0] != seen[[7, 3]]).nnz == 0
    assert (split_documents(corpus.matrix, 1)[0] != seen).nnz > 0


def test_npmi_by_hand():
    documents = sp.csr_array([[2, 1, 0, 0, 1, 1], [1, 0, 1, 0, 1, 1], [0, 0, 1, 0, 1, 1], [0] * 6])
    pairs = np.array([[0, 1], [1, 2], [0, 3], [4, 5], [0, 4]])
    expected = [math.log((1 / 3) / (2 / 3 * 1 / 3)) / math.log(3), -1, -1, 1, 0]
    np.testing.assert_allclose(npmi(documents, pairs), expected, atol=1e-12)


def test_the_standard_error_of_perplexity_matches_its_spread():
    rng = np.random.default_rng(0)
    tokens = rng.poisson(20, (2000, 100))
    scores = tokens * rng.normal(-5, 0.5, tokens.shape)
    values, errors = np.array([perplexity(*pair) for pair in zip(scores, tokens, strict=True)]).T
    assert errors.mean() == pytest.approx(values.std(), rel=4 / math.sqrt(2 * len(values)))
