"""What generated kernels call on a GPU. `_interpreted_lib` has the same."""

import triton
import triton.language as tl
from triton.language.extra.cuda import libdevice

from . import _branchless, _parts
from ._statements import LIBDEVICE

globals().update({name: getattr(libdevice, theirs) for name, theirs in LIBDEVICE.items()})
sqrt, tanh = triton.jit(_branchless.sqrt), triton.jit(_branchless.tanh)
parts, if_finite = triton.jit(_parts.parts), triton.jit(_parts.if_finite)


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, total: tl.tensor) -> tl.tensor:
    return tl.dot(a, b, total, input_precision="tf32")


@triton.jit
def _maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def maxima(tile: tl.tensor, dim: tl.constexpr) -> tl.tensor:
    """`tl.max` passes over a NaN."""
    return tl.reduce(tile, dim, _maximum)


@triton.jit
def to_bfloat16(x: tl.tensor) -> tl.tensor:
    return x.to(tl.bfloat16)
