"""Topic shares of documents under topics that are already known."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from stickbreak.errors import InputError
from stickbreak.inference.kernels.topic_cvb0 import Cells, document_log_likelihood, fold_documents
from stickbreak.processes.compiled import Array
from stickbreak.processes.lanes import aligned_zeros, padded, widened

#: A new document is updated until its shares move by less than this, or for this many steps.
TOLERANCE, MOST_STEPS = 1e-3, 100
#: Documents go through a kernel in blocks whose γ take about this many bytes.
BLOCK_BYTES = 2**21


def as_cells(matrix: sp.csr_array) -> Cells:
    """Return a matrix of validated counts in the form that the kernels take."""
    parts = (matrix.indptr, matrix.indices, matrix.data)
    return Cells(*(np.require(part, np.int32, ["C", "W"]).view(np.uint32) for part in parts))


def blocks(cells: Cells, width: int) -> Iterator[tuple[int, int, Array]]:
    """Yield the first and end document of each block, with room for its γ."""
    marks = np.arange(0, cells.starts[-1], BLOCK_BYTES // (4 * width) + 1)
    edges = np.unique([0, *np.searchsorted(cells.starts, marks), len(cells.starts) - 1])
    room = aligned_zeros((np.diff(cells.starts[edges]).max(initial=0), width))
    for first, end in pairwise(edges.tolist()):
        yield first, end, room


def _require_shapes(matrix: sp.csr_array, phi: Array, n_topics: int) -> None:
    if phi.shape != (n_topics, matrix.shape[1]):
        raise InputError(
            f"Expected {n_topics} topics over {matrix.shape[1]} words, but phi is {phi.shape}."
        )


def fold_in(matrix: sp.csr_array, phi: Array, alpha: Array, cores: int = 1) -> Array:
    """Return each document's topic shares, approximating their posterior mean by CVB0.

    Nothing is random, and a row depends on that document alone.

    Parameters
    ----------
    matrix
        Validated counts, documents by words.
    phi, alpha
        The topics (topic, word), and each topic's prior pseudo-count in a document.
    """
    n_topics, width = len(alpha), padded(len(alpha))
    _require_shapes(matrix, phi, n_topics)
    # Only ratios between topics matter, and scaling each word keeps them within float32.
    by_word = widened(phi.T / np.maximum(phi.max(axis=0), 1e-37)[:, None], width)
    wide_alpha = widened(np.asarray(alpha), width)

    def fold(part: sp.csr_array) -> Array:
        cells, counts = as_cells(part), aligned_zeros((part.shape[0], width))
        for first, end, gamma in blocks(cells, width):
            fold_documents(
                cells, first, end, by_word, wide_alpha, gamma, counts, MOST_STEPS, TOLERANCE
            )
        return counts[:, :n_topics]

    if cores > 1 and matrix.nnz * width > BLOCK_BYTES:
        edges = np.linspace(0, matrix.shape[0], 4 * cores + 1).astype(int)
        with ThreadPoolExecutor(cores) as threads:
            counts = np.concatenate(
                list(threads.map(fold, (matrix[a:b] for a, b in pairwise(edges))))
            )
    else:
        counts = fold(matrix)
    shares = counts + np.asarray(alpha, float)
    return shares / shares.sum(axis=1, keepdims=True)


def word_log_likelihood(matrix: sp.csr_array, theta: Array, phi: Array) -> Array:
    """Return each document's Σ_w n_dw log Σ_k θ_dk φ_kw, with no multinomial coefficient."""
    _require_shapes(matrix, phi, theta.shape[1])
    if len(theta) != matrix.shape[0]:
        raise InputError(f"theta has {len(theta)} rows for {matrix.shape[0]} documents.")
    arrays = (np.require(array, float, ["C", "W"]) for array in (theta, phi.T))
    return document_log_likelihood(as_cells(matrix), *arrays)
