"""`_lib` for Triton's interpreter, which has no libdevice and cannot compute with bfloat16."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction, TensorHandle

from . import _branchless, _parts
from ._statements import LIBDEVICE


def _by_numpy(function: Callable[..., Any]) -> Callable[..., tl.tensor]:
    def apply(*operands: tl.tensor) -> tl.tensor:
        data = np.asarray(function(*(each.handle.data for each in operands)), np.float32)
        is_block = any(each.type.is_block() for each in operands)
        type_ = tl.block_type(tl.float32, list(data.shape)) if is_block else tl.float32
        return tl.tensor(TensorHandle(data, tl.float32), type_)

    return apply


def _by_torch(name: str) -> Callable[..., tl.tensor]:
    return _by_numpy(
        lambda *arrays: getattr(torch, name)(*map(torch.from_numpy, map(np.copy, arrays)))
    )


globals().update({name: _by_torch(name) for name in LIBDEVICE})
sqrt, tanh = map(InterpretedFunction, (_branchless.sqrt, _branchless.tanh))
parts, if_finite = map(InterpretedFunction, (_parts.parts, _parts.if_finite))


def maxima(tile: tl.tensor, dim: int) -> tl.tensor:
    return _by_numpy(lambda data: data.max(dim))(tile)


def _widened(x: tl.tensor) -> tl.tensor:
    """The interpreter's own conversion gets subnormal numbers wrong."""
    if x.dtype != tl.bfloat16:
        return x.to(tl.float32)
    return _by_numpy(lambda bits: (bits.astype(np.uint32) << 16).view(np.float32))(x)


def dot(a: tl.tensor, b: tl.tensor, total: tl.tensor) -> tl.tensor:
    return tl.dot(_widened(a), _widened(b), total, input_precision="ieee")


def to_bfloat16(x: tl.tensor) -> tl.tensor:
    """To the nearest even, where the interpreter would cut bits off."""
    data = x.handle.data
    bits = data.view(np.uint32)
    rounded = np.where(np.isnan(data), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    type_ = tl.block_type(tl.bfloat16, x.type.shape) if x.type.is_block() else tl.bfloat16
    return tl.tensor(TensorHandle(rounded.astype(np.uint16), tl.bfloat16), type_)
