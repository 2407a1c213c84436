"""The tile shapes that a kernel may take, and how it is spread over a GPU."""

import dataclasses
import math

import torch

from ._op import TilesOp
from ._products import padded
from ._source import MOST_HELD_DEPTH, TileShape

# It fits any GPU, and compiles quickly.
SMALLEST = TileShape(32, 32, 32, 4, 1)
# chunker/cost/tile_costs.cc counts on these.
_MOST_PARTIAL_BYTES = 4 << 20
_MOST_PARTS = 128
# What starting on a row of tiles costs, in tiles.
_START = 0.5
# A deeper product takes so long that a wider tile gains more than overlapping the ops does.
_MOST_PAIRED_DEPTH = 1024
# So few ops leave registers to spare, even on a whole tile.
_FEW_OPERATIONS = 6
# Each vector takes a register for each of a thread's rows or columns.
_FEW_VECTORS = 8
_MANY_VECTORS = 20


def candidates(
    op: TilesOp, depths: tuple[int, ...], widths: tuple[int, ...], shared_bytes: int
) -> list[list[TileShape]]:
    """Rounds of rivals, the likeliest first. Later rounds need fewer registers and less memory."""
    matrices = [operand for operand, depth in zip(op.operands, depths, strict=True) if depth]
    products = sum(operand.dims[0] == "rows" for operand in matrices)
    held = sum(padded(width) for width in widths if width > 1)
    rounds: list[list[tuple[int, ...]]]
    rivals: list[tuple[int, ...]]
    if op.updates:
        rounds = [[(64, 128, 64, 4, 2)]]
    elif op.has_only_vectors:
        is_light = len(op.operands) <= _FEW_VECTORS and not op.has_long_functions
        rivals = [(256, 32, 32, 4, 1)] if is_light else []
        warps = 2 if len(op.operands) <= _MANY_VECTORS else 4
        rounds = [[(256, 8, 32, warps, 1), *rivals], [(256, 2, 32, 4, 1)]]
    elif not matrices:
        rounds = [[(64, 64, 32, 4, 2), (64, 32, 32, 4, 2)]]
    elif any(operand.dtype == torch.float32 for operand in matrices):
        # Each tile splits its columns' matrix into parts, so more rows share that work.
        rivals = [(128, 64, 32, 4, 2)] if products == 1 and not held else []
        rounds = [[(128, 64, 32, 8, 2), *rivals], [(64, 32, 32, 4, 2)]]
    elif op.has_long_functions:
        # With more elements to a thread, it spills and takes several times as long to compile.
        rounds = [[(64, 64, 64, 4, 3)], [(64, 32, 64, 4, 3)]]
    elif max(depths) <= MOST_HELD_DEPTH:
        # An attention has several kernels that are slow to compile, and a rival gains little.
        rivals = [(128, 64, 64, 4, 3)] if products == 1 and held < 64 else []
        rounds = [[(64, 64, 64, 4, 3), *rivals], [(64, 32, 64, 4, 3)]]
    elif held:
        rounds = [[(128, 64, 64, 8, 3), (64, 64, 64, 4, 2)]]
    elif products > 1:
        rounds = [[(128, 128, 64, 8, 6, 4), (64, 128, 64, 4, 4, 4)], [(64, 64, 64, 4, 2, 2)]]
    else:
        # Two of these share a multiprocessor, where one's ops overlap the other's product.
        paired = (128, 128, 64, 4, 3, 2)
        # A stored tile passes through shared memory, where a whole one takes the room of a stage.
        is_plain = op.operations <= _FEW_OPERATIONS
        wide = (128, 256, 64, 8, 4 - op.stores) if is_plain else (128, 256, 64, 8, 4, 2)
        rounds = [
            [paired, wide] if max(depths) <= _MOST_PAIRED_DEPTH else [wide, paired],
            [(128, 256, 64, 8, 4, 8), (128, 128, 64, 8, 5, 4)],
        ]
    return [[_within(TileShape(*shape), shared_bytes) for shape in each] for each in rounds]


def _within(tile: TileShape, shared_bytes: int) -> TileShape:
    """With no more stages than there is room for, at two bytes an element."""
    room = shared_bytes // (2 * (tile.rows + tile.columns) * tile.depth)
    return dataclasses.replace(tile, stages=max(min(tile.stages, room), 1))


def span(units: int, tiles: int, slots: int, summary_bytes: int, least_parts: int) -> int:
    """How many of a row's `tiles` one program takes, if `slots` of them run at a time."""
    most = min(tiles, _MOST_PARTS, max(_MOST_PARTIAL_BYTES // max(summary_bytes, 1), 1))

    def time(length: int) -> float:
        return math.ceil(units * math.ceil(tiles / length) / slots) * (length + _START)

    lengths = (math.ceil(tiles / parts) for parts in range(min(least_parts, most), most + 1))
    return min(lengths, key=time)
