"""A tiles op that can be called."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._report import ChunkingWarning
from .._torch._segments import compile_lock
from . import _availability, _blocks
from ._op import ALIGNMENT, TilesOp

_MOST_REMEMBERED_CALLS = 256

_Places = Sequence[Tensor | None]
_Run = Callable[[Sequence[Tensor], _Places], list[Tensor]]


def _on_their_device(run: _Run, tensors: Sequence[Tensor], into: _Places) -> list[Tensor]:
    with torch.cuda.device_of(tensors[0]):
        return run(tensors, into)


class Kernel:
    def __init__(self, op: TilesOp) -> None:
        self.op = op
        self._remembered: dict[tuple[Any, ...], _Run] = {}
        self._has_failed = False

    def allocate(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        device = tensors[0].device
        return [torch.empty(s, dtype=dtype, device=device) for s, dtype in self.op.layouts(tensors)]

    def bind(
        self, repeats: Sequence[int], tensors: list[Tensor], out: Tensor | None = None, *_: object
    ) -> Callable[..., list[Tensor]]:
        """A function of (repeats, tensors, out, into), for these repeats, layouts and alignments.

        `tensors` are the operands and the bounds. `out` takes the stored tiles. `into` may have a
        contiguous place for each summary. On the meta device, this compiles in the background.
        """
        device = tensors[0].device
        key = (
            device,
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cuda.matmul.fp32_precision,
            *repeats,
            *[(each.shape, each.stride(), each.data_ptr() % ALIGNMENT) for each in tensors],
            None if out is None else (out.stride(), out.data_ptr() % ALIGNMENT),
        )
        run = self._remembered.get(key)
        if run is None:
            if len(self._remembered) >= _MOST_REMEMBERED_CALLS:
                self._remembered.clear()
            with torch.cuda.device_of(tensors[0]):
                run = self._prepare(tensors + self._stored(tensors, out), repeats)
            self._remembered[key] = run
        if device.type == "cuda" and device.index != torch.cuda.current_device():
            run = functools.partial(_on_their_device, run)
        return functools.partial(self._call, run)

    def _stored(self, tensors: Sequence[Tensor], out: Tensor | None) -> list[Tensor]:
        if not self.op.stores:
            return []
        return self.allocate(tensors)[:1] if out is None else [out]

    def _call(
        self,
        run: _Run,
        _repeats: Sequence[int],
        tensors: list[Tensor],
        out: Tensor | None = None,
        into: _Places = (),
    ) -> list[Tensor]:
        stored = self._stored(tensors, out)
        if self.op.updates and stored[0].data_ptr() != tensors[0].data_ptr():
            stored[0].copy_(tensors[0])
        summaries = run(tensors + stored, into)
        for place, summary in zip(into, summaries, strict=False):
            if place is not None and place is not summary:
                place.copy_(summary)
        return stored + summaries

    def _prepare(self, tensors: Sequence[Tensor], repeats: Sequence[int]) -> _Run:
        if tensors[0].is_meta:
            from ._tuning import compile_ahead

            compile_ahead(self.op, tensors, repeats)
            return lambda tensors, _: self.allocate(tensors)[self.op.stores :]
        if not self._has_failed and all(each.numel() for each in tensors):
            try:
                from ._tuning import tuned

                with compile_lock():
                    return tuned(self.op, tensors, repeats)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                # The graph around it is compiled by now.
                self._has_failed = True
                _availability.failures.append(repr(error))
                message = (
                    "autochunk: a kernel could not be built, and runs as a slow loop instead. "
                    f"kernels=False gives a faster one. The cause: {error!r}"
                )
                warnings.warn(message, ChunkingWarning, stacklevel=2)
        return lambda tensors, _: _blocks.run(self.op, tensors, repeats)
