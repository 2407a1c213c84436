"""The record: ATen calls that have not been run.

It only grows, and points only backwards, so a part lives just as long as something may ask for it.
"""

import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._telling import Place
from .._torch._ops import Op
from ._deferral import Origin
from ._operands import Operand
from ._watch import Watch

_SERIALS = itertools.count()


class Spec(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # From the first element of the value that it is a view of.
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(tensor: Tensor, offset: int = 0) -> "Spec":
        return Spec(tuple(tensor.shape), tensor.stride(), offset, tensor.dtype, tensor.device)

    def numel(self) -> int:
        return math.prod(self.shape)

    def stored(self) -> int:
        return stored(self.shape, self.strides)

    def nbytes(self) -> int:
        return self.numel() * self.dtype.itemsize

    def fitted(self, tensor: Tensor) -> Tensor:
        """With these strides, on which the views that were recorded rely."""
        dims = zip(self.shape, self.strides, tensor.stride(), strict=True)
        if tensor.dtype == self.dtype and all(size < 2 or a == b for size, a, b in dims):
            return tensor
        return tensor.new_empty_strided(self.shape, self.strides, dtype=self.dtype).copy_(tensor)


def stored(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements, counting those that a broadcast repeats once."""
    return math.prod([size for size, stride in zip(shape, strides, strict=True) if stride])


class Value:
    """A result of a step, or else an operand."""

    __slots__ = ("index", "is_tracked", "operand", "spec", "step", "watch")

    def __init__(self, source: "Step | Operand", index: int, spec: Spec, is_tracked: bool) -> None:
        self.step = source if isinstance(source, Step) else None
        self.operand = source if isinstance(source, Operand) else None
        self.index = index
        self.spec = spec
        self.is_tracked = is_tracked  # Whether a gradient flows from it, as far as the record says.
        self.watch: Watch | None = None

    def key(self) -> tuple[object, int]:
        return self.step or self.operand, self.index


class Read:
    """A value, as it is after a certain write to its memory."""

    __slots__ = ("is_sliver", "value", "write")

    def __init__(self, value: Value, write: "Step | None", is_sliver: bool = False) -> None:
        self.value = value
        self.write = write
        self.is_sliver = is_sliver  # Whether it is a small view of a large value.


class Step:
    __slots__ = (
        "args", "buffers", "has_grad", "kwargs", "large_bytes", "op", "origin", "place", "reads",
        "serial", "specs",
    )  # fmt: skip

    def __init__(self, op: Op, args: Any, kwargs: dict[str, Any], place: Place) -> None:
        self.serial = next(_SERIALS)
        self.op = op
        self.args = args  # With a Read for each tensor.
        self.kwargs = kwargs
        self.place = place
        self.reads: list[Read] = leaves((*args, *kwargs.values()), Read)
        self.has_grad = torch.is_grad_enabled()
        self.specs: Sequence[Spec] = ()  # Of the results that have memory of their own.
        self.buffers: Sequence[weakref.ref[Any]] = ()  # For the same.
        self.large_bytes = 0  # Of its result, if that is large.
        self.origin: Origin | None = None  # If that is large, and not just a mask.

    def call(self, resolve: Callable[[Any], Any]) -> tuple[list[Any], dict[str, Any]]:
        """Its arguments, with each one that is not a list put through `resolve`."""
        return mapped(resolve, self.args), {k: mapped(resolve, v) for k, v in self.kwargs.items()}


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [mapped(function, each) for each in value]
    return function(value)


def leaves(values: Iterable[Any], kind: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, kind):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += leaves(value, kind)
    return found


def history(reads: Iterable[Read]) -> list[Step]:
    """The steps that these depend on, in order."""
    steps: set[Step] = set()
    pending = list(reads)
    while pending:
        read = pending.pop()
        for step in (read.value.step, read.write):
            if step is not None and step not in steps:
                steps.add(step)
                pending += step.reads
    return sorted(steps, key=lambda step: step.serial)


def operands_of(steps: Iterable[Step]) -> dict[Operand, Place]:
    """Each with the place that first reads it."""
    found: dict[Operand, Place] = {}
    for step in steps:
        for read in step.reads:
            if read.value.operand is not None:
                found.setdefault(read.value.operand, step.place)
    return found
