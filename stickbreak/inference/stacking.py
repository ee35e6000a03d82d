"""Joining draws whose shapes differ, as they do when the number of clusters varies."""

from collections.abc import Sequence

import numpy as np

from stickbreak.limits import DRAW_BUDGET, require_memory
from stickbreak.processes.compiled import Array


def join(blocks: Sequence[Array], axis: int = 0) -> Array:
    """Concatenate arrays along ``axis``, padding the end of every other axis with zeros."""
    shape = list(map(max, zip(*(block.shape for block in blocks), strict=True)))
    shape[axis] = sum(block.shape[axis] for block in blocks)
    joined = np.zeros(shape, blocks[0].dtype)
    start = 0
    for block in blocks:
        place = [slice(length) for length in block.shape]
        place[axis] = slice(start, start + block.shape[axis])
        joined[tuple(place)] = block
        start += block.shape[axis]
    return joined


def stack(records: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Stack records with the same keys along a new first axis, padding with zeros."""
    stacked = {}
    for name in records[0] if records else ():
        arrays = [np.asarray(record[name]) for record in records]
        ragged = any(array.shape != arrays[0].shape for array in arrays)
        stacked[name] = join([array[None] for array in arrays]) if ragged else np.array(arrays)
    return stacked


def budget_stride(chains: int, draws: int, bytes_per_draw: float) -> int:
    """Return the smallest stride at which the kept draws fit ``DRAW_BUDGET``.

    It is a power of two, so a longer run keeps a subset of the draws that a shorter one kept.
    Each chain keeps at least two draws, and the job is refused if even those cannot be held.
    """
    stride = 1
    while chains * -(-draws // stride) * bytes_per_draw > DRAW_BUDGET and 2 * stride < draws:
        stride *= 2
    require_memory(
        3 * chains * -(-draws // stride) * bytes_per_draw,
        f"Keeping the draws of {chains} chains",
        "Use fewer chains, or a smaller model.",
    )
    return stride
