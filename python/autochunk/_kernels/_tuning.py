"""Chooses a kernel's tile shape. What is timed once is kept in Triton's cache."""

import functools
import hashlib
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton
from torch import Tensor
from triton.runtime.cache import get_cache_manager
from triton.runtime.errors import OutOfResources

from . import _shapes
from ._availability import is_interpreted
from ._launch import Launch, sizes_of
from ._op import TilesOp
from ._source import TileShape

# Each takes a second or two to compile.
_TRIED_TOGETHER = 2
# If the fastest so far spills more, a smaller tile may be several times as fast.
_MOST_SPILLS = 64
# Fewer elements take less time than any choice could save.
_LEAST_ELEMENTS = 1 << 24
_CHOICE = "tile_shape"

_Build = Callable[[TileShape], Launch | None]


def _built(
    op: TilesOp, tensors: Sequence[Tensor], repeats: Sequence[int], shape: TileShape
) -> Launch | None:
    """None if it does not fit the GPU."""
    # Each thread has its own current device.
    with torch.cuda.device_of(tensors[0]):
        try:
            return Launch(op, shape, tensors, repeats)
        except OutOfResources:
            return None


def _milliseconds(launch: Launch, tensors: Sequence[Tensor]) -> float:
    """Triton's own timer takes 256 MB."""
    events = [torch.Event(enable_timing=True) for _ in range(4)]
    for event in events:
        launch(tensors)
        event.record()
    events[-1].synchronize()
    return min(a.elapsed_time(b) for a, b in itertools.pairwise(events))


def _fastest(build: _Build, shapes: list[TileShape], tensors: Sequence[Tensor]) -> Launch:
    times: dict[Launch, float] = {}
    with ThreadPoolExecutor(_TRIED_TOGETHER) as pool:
        for start in range(0, len(shapes), _TRIED_TOGETHER):
            launches = list(pool.map(build, shapes[start : start + _TRIED_TOGETHER]))
            times |= {each: _milliseconds(each, tensors) for each in launches if each}
            if times and min(times, key=times.__getitem__).spills <= _MOST_SPILLS:
                break
    return min(times, key=times.__getitem__)


def tuned(op: TilesOp, tensors: Sequence[Tensor], repeats: Sequence[int]) -> Launch:
    sizes, frame = sizes_of(op, tensors), op.frame(tensors)
    build = functools.partial(_built, op, tensors, repeats)

    def first_of(shapes: list[TileShape]) -> Launch:
        return next(filter(None, map(build, shapes)))

    if is_interpreted():
        return first_of(_shapes.candidates(op, *sizes, sys.maxsize))
    gpu = torch.cuda.get_device_properties(tensors[0].device)
    shapes = _shapes.candidates(op, *sizes, gpu.shared_memory_per_block_optin)
    if (
        op.updates
        or math.prod(frame) < _LEAST_ELEMENTS
        # Sums depend on the shape.
        or torch.are_deterministic_algorithms_enabled()
    ):
        return first_of(shapes)
    # Similar lengths share a choice.
    lengths = [size.bit_length() // 3 for size in frame]
    key = repr([op.body, sizes, lengths, shapes, gpu.name, triton.__version__])
    cache = get_cache_manager(hashlib.sha256(key.encode()).hexdigest())
    if (path := cache.get_file(_CHOICE)) is not None:
        chosen = Path(path).read_text()
        return first_of(sorted(shapes, key=lambda shape: repr(shape) != chosen))
    if torch.cuda.is_current_stream_capturing():
        return first_of(shapes)
    best = _fastest(build, shapes, tensors)
    cache.put(repr(best.tile), _CHOICE, binary=False)
    return best
