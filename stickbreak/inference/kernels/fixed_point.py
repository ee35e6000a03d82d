"""Expected counts as integers, whose sums do not depend on the order of their terms."""

import numpy as np

from stickbreak.inference.kernels.topic_cvb0 import Cells
from stickbreak.processes.compiled import Array, kernel

#: The integer that stands for one token. It leaves room for 2³⁹ tokens of a word.
TOKEN = 2**24


@kernel
def add_cells_exactly(cells: Cells, first: int, end: int, gamma: Array, word_topic: Array) -> None:
    """Add n_dw γ_dwk to n_wk for documents ``first`` to ``end``, whose γ start at row 0."""
    base, unit = np.int64(cells.starts[first]), np.float32(TOKEN)
    for i in range(base, np.int64(cells.starts[end])):
        sums, shares, count = word_topic[cells.words[i]], gamma[i - base], np.int64(cells.counts[i])
        for k in range(len(sums)):
            sums[k] += count * np.int32(shares[k] * unit)
