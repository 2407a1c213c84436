"""One call of an op, which each check repeats on copies of its tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._bridge._encode import DTYPES
from .._torch._ops import Op, map_tensors, tensors_in


class OpCheckError(AssertionError):
    """An op, or its rule, is not what it is said to be."""


class NotApplicable(Exception):
    """A check has nothing to test in this call."""


def copy_of(tensor: Tensor) -> Tensor:
    """A leaf with the same strides and offset, in storage of its own."""
    empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    storage = tensor.untyped_storage().clone()
    copy = empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)


@dataclass(frozen=True)
class Call:
    op: Op
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in((self.args, self.kwargs))

    def mapped(self, function: Callable[[Tensor], Any]) -> "Call":
        return Call(self.op, *map_tensors(function, (self.args, self.kwargs)))

    def with_tensors(self, tensors: Sequence[Any]) -> "Call":
        remaining = iter(tensors)
        return self.mapped(lambda _: next(remaining))

    def copy(self) -> "Call":
        return self.mapped(copy_of)

    def detached(self) -> "Call":
        return self.mapped(lambda tensor: copy_of(tensor).requires_grad_(False))

    def run_on(self, tensors: Sequence[Any]) -> Any:
        """Makes no new Call, which PyTorch 2.11 could not trace."""
        remaining = iter(tensors)
        args, kwargs = map_tensors(lambda _: next(remaining), (self.args, self.kwargs))
        return self.op(*args, **kwargs)

    def __call__(self) -> Any:
        return self.op(*self.args, **self.kwargs)


def describe(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def largest(tensor: Tensor) -> float:
    finite = tensor.detach()[tensor.isfinite()]
    return float(finite.abs().max()) if finite.numel() else 0.0


def expect_same(
    what: str,
    actual: Sequence[Tensor],
    expected: Sequence[Tensor],
    inputs: Sequence[Tensor],
    only_finite: bool = False,
) -> None:
    """Floats may differ by what rounding does in the narrowest type of `inputs` and results."""
    if len(actual) != len(expected):
        raise OpCheckError(f"{what}: there are {len(actual)} results, not {len(expected)}")
    table = {DTYPES[name]: row["element"] for name, row in _core.tolerances().items()}
    floats = [t.dtype for t in (*inputs, *expected) if t.is_floating_point()]
    tolerance = max((table.get(dtype, table[torch.bfloat16]) for dtype in floats), default=0)
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if describe(got) != describe(want):
            raise OpCheckError(f"{what}: result {index} is {describe(got)}, not {describe(want)}")
        if want.is_floating_point():
            got, want = got.detach().double(), want.detach().double()
            # A result that cancels is as exact as what it was summed from.
            least = min([1.0, *(largest(t) for t in inputs if t.is_floating_point())]) * 1e-2
            slack = tolerance * max(largest(want), least)
            is_close = torch.isclose(got, want, rtol=0, atol=slack, equal_nan=True)
            is_close |= ~want.isfinite() & only_finite
        else:
            is_close = got == want
        if not is_close.all():
            at = tuple((~is_close).nonzero()[0].tolist())
            values = f"{got[at].item():.6g}, not {want[at].item():.6g}"
            raise OpCheckError(f"{what}: in result {index}, element {list(at)} is {values}")
