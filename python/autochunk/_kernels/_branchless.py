"""Functions whose CUDA versions branch, which stops a thread from interleaving its elements.

`_lib` and `_interpreted_lib` compile them.
"""

import triton.language as tl


def sqrt(x: tl.tensor) -> tl.tensor:
    """One step of Newton's method makes the root of a square exact."""
    is_tiny = x < 2.0**-100
    scaled = tl.where(is_tiny, x * 2.0**64, x)
    inverse = tl.rsqrt(scaled)
    root = scaled * inverse
    root = tl.fma(tl.fma(-root, root, scaled), 0.5 * inverse, root)
    root = tl.where(is_tiny, root * 2.0**-32, root)
    return tl.where((scaled == 0) | (scaled == float("inf")), x, root)


def tanh(x: tl.tensor) -> tl.tensor:
    """Near 0, where 1 - 2 / (exp(2x) + 1) would cancel, it is a minimax polynomial."""
    square = x * x
    series = tl.fma(square, -0.00570496769, 0.0206390709)
    series = tl.fma(series, square, -0.0537397104)
    series = tl.fma(series, square, 0.133314421)
    series = tl.fma(series, square, -0.333332819)
    near = tl.fma(series * square, x, x)
    divisor = tl.exp2(tl.abs(x) * 2.8853900817779268) + 1
    # Division would guard against a range that the divisor is not in.
    far = tl.fma(tl.rsqrt(divisor * divisor), -2.0, 1.0)
    return tl.where(tl.abs(x) < 0.625, near, tl.where(x < 0, -far, far))
