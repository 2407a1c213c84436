"""Runs a loop on the meta device, as soon as Inductor has laid out its inputs.

Its kernels are then compiled beside each other and beside Inductor's, not one by one as they run.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._bridge._sizes import Size
from .._core import Json
from .._torch import _graphs, _inductor
from .._torch._top_level import at_top_level

_CHANGES = {"device": "meta", "compiled": False, "skips": False}


def on_meta(value: Json) -> Json:
    """The description of the same loop on the meta device, with all rows and nothing to compile."""
    match value:
        case {"expr": str(source)} if source.startswith("device("):
            return {"expr": "device(type='meta')"}
        case dict():
            return {key: _CHANGES.get(key, on_meta(each)) for key, each in value.items()}
        case list():
            return list(map(on_meta, value))
    return value


def _typical(sizes: Sequence[Size]) -> list[Any]:
    return [size if isinstance(size, int) else _graphs.hint(size) for size in sizes]


def _stand_in(fake: Tensor) -> Tensor:
    layout = _typical(fake.shape), _typical(fake.stride())
    return torch.empty_strided(*layout, dtype=fake.dtype, device="meta")


def rehearse(
    run: Callable[[list[Tensor], list[int]], object], fakes: list[Tensor], sizes: list[Size]
) -> None:
    """For an op's fake implementation to call. Whatever fails here is left to the real run."""
    with contextlib.suppress(Exception):
        if _inductor.is_lowering():
            with torch.cuda.device_of(fakes[0]), at_top_level():
                run(list(map(_stand_in, fakes)), _typical(sizes))
