"""Keeps kernels clear of a fault in ptxas 12.8, which Triton 3.6 and 3.7 assemble with.

Hopper's warp-group products name their operands in shared memory by descriptors. If two of those
have one address and different swizzles, ptxas may compute one from a register that it has not set.
The kernel then reads the wrong numbers, or crashes. A matrix's swizzle follows from the length of
its rows, so `_source` pads the short ones alike, and few kernels are left to catch here.
"""

import dataclasses
import re

from ._source import TileShape

_SWIZZLE = re.compile(r"(#shared\d*) = #ttg\.nvmma_shared<\{swizzlingByteWidth = (\d+)")


def mixes_swizzles(ttgir: str) -> bool:
    swizzles = dict(_SWIZZLE.findall(ttgir))
    products = " ".join(re.findall(r"ttng\.warp_group_dot .*", ttgir))
    return len({swizzles[name] for name in re.findall(r"#shared\d*", products)}) > 1


def without_warp_groups(tile: TileShape) -> TileShape:
    """A group has four warps. Fewer take Ampere's instructions, which have no descriptors."""
    return dataclasses.replace(tile, rows=tile.rows * 2 // tile.warps, warps=2)
