"""Takes a loop's inputs and results apart into chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

# An input or a result, with the dim that is cut if there is one.
_Whole = tuple[Any, int | str | None]
# Its offset and size, its inputs, and where its results go.
_Chunk = tuple[int, int, list[Any], list[Any]]

# Gathering the rows has to save at least this share of them.
_LEAST_IDLE_SHARE = 1 / 16
# The last chunk has one of this many sizes, since each takes some preparing.
_SIZES_OF_LAST_CHUNK = 16


def ranges(
    inputs: Sequence[_Whole], targets: Sequence[_Whole], extent: int, chunk_size: int
) -> Iterator[_Chunk]:
    """An extent of 0 has one empty chunk."""
    wholes = *inputs, *targets
    for offset in range(0, max(extent, 1), chunk_size):
        size = min(chunk_size, extent - offset)
        parts = [x.narrow(dim, offset, size) if isinstance(dim, int) else x for x, dim in wholes]
        yield offset, size, parts[: len(inputs)], parts[len(inputs) :]


def needed_rows(mask: Tensor, chunk_size: int) -> tuple[Tensor, int] | None:
    """All rows, with those that the mask marks first, and how many to compute; None for all.

    This waits for the device.
    """
    if mask.is_cuda and torch.cuda.is_current_stream_capturing():
        return None
    whole, rest = divmod(max(int(mask.cpu().count_nonzero()), 1), chunk_size)
    step = max(chunk_size // _SIZES_OF_LAST_CHUNK, 1)
    count = whole * chunk_size + min(rest + -rest % step, chunk_size)
    if count > len(mask) * (1 - _LEAST_IDLE_SHARE):
        return None
    return mask.argsort(descending=True, stable=True), count


def _by_width(values: Sequence[_Whole], most: int) -> tuple[dict[int, int], dict[int, int]]:
    """The cut dims of the values that have at most so many elements, and of the others."""
    narrow: dict[int, int] = {}
    wide: dict[int, int] = {}
    for i, (value, dim) in enumerate(values):
        if isinstance(dim, int):
            (narrow if 0 < value.numel() <= most else wide)[i] = dim
    return narrow, wide


def gathered(
    inputs: Sequence[_Whole],
    targets: Sequence[_Whole],
    order: Tensor,
    count: int,
    chunk_size: int,
    spares_launches: bool,
) -> Iterator[_Chunk]:
    """Chunks of the first `count` rows in this order. In the others, results are 0.

    With `spares_launches`, values with one element in a row are reordered once. They keep their
    full length, or their strides would change with `count`, and segments be compiled for each.
    chunker/cost/fusion.cc counts these copies.
    """
    most = len(order) if spares_launches else 0
    narrow_inputs, wide_inputs = _by_width(inputs, most)
    narrow_targets, wide_targets = _by_width(targets, most)
    sources: list[_Whole] = [(value, None) for value, _ in inputs]
    for i, dim in narrow_inputs.items():
        sources[i] = inputs[i][0].index_select(dim, order).narrow(dim, 0, count), dim
    sinks: list[_Whole] = [(value, None) for value, _ in targets]
    reordered = {i: torch.zeros_like(targets[i][0]) for i in narrow_targets}
    for i, dim in narrow_targets.items():
        sinks[i] = reordered[i].narrow(dim, 0, count), dim
    for i in wide_targets:
        targets[i][0].zero_()

    chunks = ranges(sources, sinks, count, chunk_size)
    for chunk, index in zip(chunks, order[:count].split(chunk_size), strict=True):
        _, size, own, places = chunk
        for i, dim in wide_inputs.items():
            own[i] = own[i].index_select(dim, index)
        for i, dim in wide_targets.items():
            shape = places[i].shape
            places[i] = places[i].new_empty(*shape[:dim], size, *shape[dim + 1 :])
        yield chunk
        for i, dim in wide_targets.items():
            targets[i][0].index_copy_(dim, index, places[i])
        own.clear()
        places.clear()
    for i, dim in narrow_targets.items():
        targets[i][0].index_copy_(dim, order, reordered[i])
