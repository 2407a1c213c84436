"""Lets the tensor cores multiply float32 numbers, with about the error that float32 has itself.

Each number is exactly `x[0] + x[1] / 256 + x[2] / 256**2`, in three bfloat16 parts, which so stay
in range however small it is. Triton's own float32 product is several times as slow. `_lib` and
`_interpreted_lib` compile these.
"""

import triton.language as tl


def parts(x: tl.tensor) -> tuple[tl.tensor, ...]:
    """An infinity's later parts are NaN."""
    # The largest numbers would round to infinity, and are cut off instead.
    rounding = tl.where(tl.abs(x) < 2.0**127, 0x8000, 0)
    first = (x.to(tl.int32, bitcast=True) + rounding) & -0x10000
    x = (x - first.to(tl.float32, bitcast=True)) * 256
    second = (x.to(tl.int32, bitcast=True) + rounding) & -0x10000
    x = (x - second.to(tl.float32, bitcast=True)) * 256
    return (
        (first >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True),
        (second >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True),
        (x.to(tl.int32, bitcast=True) >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True),
    )


def if_finite(corrections: tl.tensor) -> tl.tensor:
    """Where an operand is infinite, the product of the first parts is the whole result."""
    return tl.where(tl.abs(corrections) < float("inf"), corrections, 0.0)
