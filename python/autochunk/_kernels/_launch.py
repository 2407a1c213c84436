"""Builds a kernel for tensors of one layout, and launches it."""

import functools
import hashlib
import importlib
import itertools
import linecache
import math
import threading
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from . import _hopper, _shapes
from ._availability import is_interpreted
from ._op import ALIGNMENT, COLUMNS, ROWS, TilesOp
from ._source import MERGED_ROWS, MOST_HELD_DEPTH, TileShape, Variant, source

RESERVED_BYTES = 1024  # What CUDA keeps of the shared memory, for each program.
_MOST_PROGRAMS = 65535  # Along the second dim of a grid.
_REGISTERS = 65536  # Of a multiprocessor.
# A kernel that mostly skips has this many programs look at the rows.
_SKIPPING_PROGRAMS = 4
# A longer stride may be a length that varies, and each value would be compiled for.
_MOST_COORDINATES = 64

# By source. Whoever needs a kernel that is being compiled waits for that.
_COMPILING: dict[str, threading.Lock] = {}


@functools.cache
def _functions(text: str, interpreted: bool) -> dict[str, Any]:
    """Triton reads a function's source through `inspect`."""
    name = f"<autochunk kernel {hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    lib = importlib.import_module("._interpreted_lib" if interpreted else "._lib", __package__)
    scope = {"__name__": "autochunk_kernel", "triton": triton, "tl": tl, "lib": lib}
    exec(compile(text, name, "exec"), scope)
    return scope


def _launcher(kernel: Any, *grid: int) -> Any:
    if not is_interpreted():
        return kernel[(*grid, 1)]
    import numpy as np

    # NumPy warns of what a tile's padding computes.
    return np.errstate(all="ignore")(kernel[grid])


def sizes_of(op: TilesOp, tensors: Sequence[Tensor]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A variant's depths and widths."""
    depths = (
        tensor.size(2) if "depth" in operand.dims else 0
        for operand, tensor in zip(op.operands, tensors, strict=False)
    )
    return tuple(depths), tuple(shape[2] for shape, _ in op.layouts(tensors)[op.stores :])


def _can_describe(tensor: Tensor) -> bool:
    """Whether Hopper's copy engine can move its tiles."""
    row_bytes = tensor.stride(1) * tensor.element_size()
    return (
        not is_interpreted()
        and torch.cuda.get_device_capability() >= (9, 0)
        # Triton 3.6 aborts the process on booleans and on 8-byte elements.
        and tensor.dtype in (torch.float16, torch.bfloat16, torch.float32)
        and tensor.size(0) == 1 == tensor.stride(2)
        and tensor.stride(1) >= tensor.size(2)
        and row_bytes % ALIGNMENT == 0 == tensor.data_ptr() % ALIGNMENT
    )


def _strides(tensor: Tensor) -> list[int]:
    return [
        0 if size == 1 else stride
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]


def _fixed_strides(op: TilesOp, tensors: Sequence[Tensor]) -> frozenset[tuple[int, int]]:
    """Those from one point to the next: of a single coordinate, or of rows that are unaligned."""
    fixed = set()
    for index, (operand, tensor) in enumerate(zip(op.operands, tensors, strict=False)):
        _, pitch, step = tensor.stride()
        if operand.dims == ("one", COLUMNS) and 1 < step <= _MOST_COORDINATES:
            fixed.add((index, 2))
        elif operand.dims[1] == "depth" and pitch == tensor.size(2) and pitch % ALIGNMENT:
            fixed.add((index, 1))
    return frozenset(fixed)


class _CheckedDescriptor(TensorDescriptor):
    """For a layout that has been checked, which takes as long as a launch."""

    def __post_init__(self) -> None:
        pass


class Launch:
    """Compiles for the current GPU, which takes only the tensors' layouts. `load` has to follow.

    `tensors` are the operands, the bounds, and then what takes the stored tiles.
    """

    def __init__(
        self, op: TilesOp, tile: TileShape, tensors: Sequence[Tensor], repeats: Sequence[int]
    ) -> None:
        self._op, self.tile = op, tile
        self._device = tensors[0].device
        self._batch, self._rows, self._columns = op.frame(tensors)
        if max(self._rows, self._columns) >= 2**30:
            raise ValueError("an axis of 2^30 elements is too long for a kernel")
        self._summaries = op.layouts(tensors)[op.stores :]
        depths, widths = sizes_of(op, tensors)
        self._depths, self._summary_bytes = depths, op.summary_bytes(tensors)
        self._layouts = {
            index: (list(tensors[index].shape[1:]), list(tensors[index].stride()[1:]), block)
            for index, block in self._described(tensors, depths).items()
        }
        last = len(tensors) - 1 if op.stores else None
        longest = max(stride for tensor in tensors for stride in _strides(tensor)[1:])
        variant = Variant(
            tile,
            depths,
            widths,
            frozenset(None if index == last else index for index in self._layouts),
            _fixed_strides(op, tensors),
            self._columns % tile.columns != 0,
            "tl.int32" if longest * 512 < 2**31 else "tl.int64",
            torch.backends.cuda.matmul.fp32_precision == "tf32",
        )
        self.source = source(op, variant)

        # The arguments, with None in the place of each tensor.
        self._arguments: list[Any] = []
        self._places = []
        for index, tensor in enumerate(tensors):
            self._places.append(len(self._arguments))
            self._arguments += [None] if index in self._layouts else [None, *_strides(tensor)]
        if op.stores:
            padded = self._columns + -self._columns % ALIGNMENT
            self._arguments.append(min(tensors[-1].stride(1), padded))
        repeated = [t for each, t in zip(op.operands, tensors, strict=False) if each.repeats]
        self._repeats = [n for t, r in zip(repeated, repeats, strict=True) for n in (t.size(0), r)]
        self._span = self._group = 1
        self.spills = 0  # How many of a thread's values have found no register.
        with _COMPILING.setdefault(self.source, threading.Lock()):
            self._functions = _functions(self.source, is_interpreted())
            self._kernel = self._compiled(tensors)

    def _described(self, tensors: Sequence[Tensor], depths: Sequence[int]) -> dict[int, list[int]]:
        """The block of each tensor that is passed as a descriptor."""
        op, tile = self._op, self.tile
        blocks = {
            index: [tile.rows if operand.dims[0] == ROWS else tile.columns, tile.depth]
            for index, operand in enumerate(op.operands)
            if depths[index] > MOST_HELD_DEPTH
        }
        if op.stores:
            blocks[len(tensors) - 1] = [tile.rows, tile.columns // tile.pieces]
        # A second product takes whole rows of its matrix. A descriptor costs the host time.
        if op.updates or any(shape[2] > 1 for shape, _ in self._summaries):
            return {}
        return {index: block for index, block in blocks.items() if _can_describe(tensors[index])}

    def _sample_outputs(self) -> list[Tensor]:
        return [torch.empty(1, dtype=dtype, device=self._device) for _, dtype in self._summaries]

    def _compiled(self, tensors: Sequence[Tensor]) -> Any:
        if is_interpreted():
            return self._functions["tiles"]
        return self._functions["tiles"].warmup(
            *self._bound(tensors, self._sample_outputs(), TensorDescriptor),
            grid=(1,),
            num_warps=self.tile.warps,
            num_stages=self.tile.stages,
            # Or a value that is fused with the subtraction of its maximum could exceed that.
            enable_fp_fusion=False,
        )

    def is_unsafe(self) -> bool:
        return not is_interpreted() and _hopper.mixes_swizzles(self._kernel.asm["ttgir"])

    def load(self) -> None:
        """Puts the kernel on the GPU, and spreads the work by how much of that it takes."""
        op, tile, kernel = self._op, self.tile, self._kernel
        depths, outputs = self._depths, self._sample_outputs()
        slots, cache = 4, 0
        if not is_interpreted():
            kernel[1, 1, 1]  # Loads it, which fails if it does not fit.
            self.spills = kernel.n_spills
            gpu = torch.cuda.get_device_properties(self._device)
            resident = min(
                gpu.shared_memory_per_multiprocessor // (kernel.metadata.shared + RESERVED_BYTES),
                _REGISTERS // (kernel.n_regs * tile.warps * 32),
            )
            slots, cache = gpu.multi_processor_count * max(resident, 1), gpu.L2_cache_size // 3

        def bytes_along(axis: str) -> int:
            pairs = zip(op.operands, depths, strict=True)
            return sum(d * each.dtype.itemsize for each, d in pairs if each.dims[0] == axis) or 1

        units = self._batch * math.ceil(self._rows / tile.rows)
        tiles = math.ceil(self._columns / tile.columns)
        # A deep product reads its rows again for each tile, so few may be under way at a time.
        is_deep = max(depths) > MOST_HELD_DEPTH
        least = math.ceil(slots * tile.rows * bytes_along(ROWS) / cache) if is_deep and cache else 1
        programs = min(units, _SKIPPING_PROGRAMS if op.updates else _MOST_PROGRAMS)
        self._span = _shapes.span(programs, tiles, slots, self._summary_bytes, least)
        self._parts = math.ceil(tiles / self._span)
        self._group = min(max(cache // (self._columns * bytes_along(COLUMNS)), 1), self._batch)
        self._run = _launcher(kernel, self._parts, programs)
        if self._parts > 1 and outputs:
            merge, count = self._functions["merge"], self._batch * self._rows
            if not is_interpreted():
                merge = merge.warmup(*outputs, *outputs, count, self._parts, grid=(1,))
            self._merge = _launcher(merge, math.ceil(count / MERGED_ROWS), 1)

    def _bound(
        self,
        tensors: Sequence[Tensor],
        outputs: Sequence[Tensor],
        describe: Any = _CheckedDescriptor,
    ) -> list[Any]:
        arguments = self._arguments.copy()
        for place, tensor in zip(self._places, tensors, strict=True):
            arguments[place] = tensor
        for index, layout in self._layouts.items():
            arguments[self._places[index]] = describe(tensors[index], *layout)
        sizes = self._columns, self._batch, self._rows, self._span, self._group
        return [*arguments, *outputs, *sizes, *self._repeats]

    def __call__(
        self, tensors: Sequence[Tensor], into: Sequence[Tensor | None] = ()
    ) -> list[Tensor]:
        """Returns the summaries, each in its place if that is aligned as the kernel expects."""
        outputs = [
            place
            if place is not None and place.data_ptr() % ALIGNMENT == 0
            else torch.empty(shape, dtype=dtype, device=self._device)
            for (shape, dtype), place in itertools.zip_longest(self._summaries, into)
        ]
        if self._parts == 1 or not outputs:
            self._run(*self._bound(tensors, outputs))
            return outputs
        parts = [output.new_empty(self._parts * output.numel()) for output in outputs]
        self._run(*self._bound(tensors, parts))
        self._merge(*parts, *outputs, self._batch * self._rows, self._parts)
        return outputs
