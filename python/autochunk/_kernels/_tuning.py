"""Chooses a kernel's tile shape. What is timed once is kept in Triton's cache."""

import functools
import hashlib
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import triton
from torch import Tensor
from triton.runtime.cache import get_cache_manager
from triton.runtime.errors import OutOfResources

from .._torch._inductor import settle_triton_cache
from . import _hopper, _shapes
from ._availability import is_interpreted
from ._launch import RESERVED_BYTES, Launch, sizes_of
from ._op import TilesOp
from ._source import TileShape
from ._threads import POOL

# If the fastest so far spills more, a smaller tile may be several times as fast.
_MOST_SPILLS = 64
# Fewer elements take less time than any choice could save.
_LEAST_ELEMENTS = 1 << 24
_CHOICE = "tile_shape"

_Build = Callable[[TileShape], Launch | None]
_Rounds = list[list[TileShape]]


def _compiled(
    op: TilesOp, tensors: Sequence[Tensor], repeats: Sequence[int], shape: TileShape
) -> Launch:
    launch = Launch(op, shape, tensors, repeats)
    if launch.is_unsafe():
        return Launch(op, _hopper.without_warp_groups(shape), tensors, repeats)
    return launch


def _built(
    op: TilesOp, tensors: Sequence[Tensor], repeats: Sequence[int], shape: TileShape
) -> Launch | None:
    """None if it does not fit the GPU."""
    # Each thread has its own current device.
    with torch.cuda.device_of(tensors[0]):
        try:
            launch = _compiled(op, tensors, repeats, shape)
            launch.load()
        except OutOfResources:
            return None
    return launch


def _milliseconds(launch: Launch, tensors: Sequence[Tensor]) -> float:
    """Triton's own timer takes 256 MB."""
    events = [torch.Event(enable_timing=True) for _ in range(4)]
    for event in events:
        launch(tensors)
        event.record()
    events[-1].synchronize()
    return min(a.elapsed_time(b) for a, b in itertools.pairwise(events))


def _fastest(build: _Build, rounds: _Rounds, tensors: Sequence[Tensor]) -> TileShape:
    launches: dict[TileShape, Launch] = {}
    times: dict[TileShape, float] = {}
    best = _shapes.SMALLEST
    for shapes in rounds:
        for shape, launch in zip(shapes, list(POOL.map(build, shapes)), strict=True):
            if launch is not None:
                launches[shape], times[shape] = launch, _milliseconds(launch, tensors)
        best = min(times, key=times.__getitem__, default=best)
        if times and launches[best].spills <= _MOST_SPILLS:
            break
    return best


class _Choices:
    """`shapes` are those to try on the current GPU, the best known first."""

    def __init__(self, op: TilesOp, tensors: Sequence[Tensor]) -> None:
        sizes, frame = sizes_of(op, tensors), op.frame(tensors)
        gpu = None if is_interpreted() else torch.cuda.get_device_properties()
        if gpu is not None:
            settle_triton_cache()
        room = sys.maxsize if gpu is None else gpu.shared_memory_per_multiprocessor - RESERVED_BYTES
        self.rounds = _shapes.candidates(op, *sizes, room)
        self.shapes = [*itertools.chain(*self.rounds), _shapes.SMALLEST]
        self.needs_timing = False
        if (
            gpu is not None
            and not op.updates
            and math.prod(frame) >= _LEAST_ELEMENTS
            # Sums depend on the shape.
            and not torch.are_deterministic_algorithms_enabled()
        ):
            # Similar lengths share a choice.
            lengths = [size.bit_length() // 3 for size in frame]
            key = repr([op.outline, sizes, lengths, self.shapes, gpu.name, triton.__version__])
            self._cache = get_cache_manager(hashlib.sha256(key.encode()).hexdigest())
            path = self._cache.get_file(_CHOICE)
            self.needs_timing = path is None
            if path is not None:
                self._prefer(Path(path).read_text())

    def _prefer(self, chosen: str) -> None:
        self.shapes.sort(key=lambda shape: repr(shape) != chosen)

    def choose(self, shape: TileShape) -> None:
        self._cache.put(repr(shape), _CHOICE, binary=False)
        self._prefer(repr(shape))


def tuned(op: TilesOp, tensors: Sequence[Tensor], repeats: Sequence[int]) -> Launch:
    choices = _Choices(op, tensors)
    build = functools.cache(functools.partial(_built, op, tensors, repeats))
    if choices.needs_timing and not torch.cuda.is_current_stream_capturing():
        choices.choose(_fastest(build, choices.rounds, tensors))
    return next(filter(None, map(build, choices.shapes)))


def compile_ahead(op: TilesOp, tensors: Sequence[Tensor], repeats: Sequence[int]) -> None:
    """Has other threads compile what `tuned` will ask for first, given tensors of these layouts.

    They load nothing, which could break a CUDA graph's capture. If they fail, `tuned` does too.
    """
    if is_interpreted():
        return
    choices, device = _Choices(op, tensors), torch.cuda.current_device()

    def compile_one(shape: TileShape) -> None:
        with torch.cuda.device(device):
            _compiled(op, tensors, repeats, shape)

    for shape in choices.rounds[0] if choices.needs_timing else choices.shapes[:1]:
        POOL.submit(compile_one, shape)
