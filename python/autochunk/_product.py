"""Matrix products into a given tensor."""

from typing import Any

import torch
from torch import Tensor

# cuBLAS needs the dims that are dense in memory to be a multiple of this many bytes for its
# fast kernels, and is four times slower without.
_NEEDED_BYTES = 16


def _aligned_part(size: int, is_dense: bool, alignment: int, item_size: int) -> int:
    """How much of a dim to give to the fast kernels: all, unless a tail is in their way."""
    if not is_dense or size * item_size % _NEEDED_BYTES == 0 or size < 4 * alignment:
        return size
    return size - size % alignment


def _part_of_bias(bias: Tensor | None, dim: int, start: int, length: int) -> Tensor | None:
    if bias is None or bias.dim() < -dim or bias.size(dim) == 1:
        return bias
    return bias.narrow(dim, start, length)


def product(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    alignment: int,
    bias: Tensor | None = None,
    beta: float = 1,
    alpha: float = 1,
) -> Tensor:
    """out = beta * bias + alpha * a @ b, where `bias` may be `out`, and `out` may be wider.

    A dim such as a vocabulary of 50257 is split into an aligned part and a short tail, which is
    as fast as padding it and needs no padded copy of the weight.
    """
    if alignment > 1:
        m, k, n, item = a.size(-2), a.size(-1), b.size(-1), a.element_size()
        if (cut := _aligned_part(k, 1 in (a.stride(-1), b.stride(-2)), alignment, item)) < k:
            # The tail goes first, so that only a small partial sum is rounded twice.
            product(out, a[..., cut:], b[..., cut:, :], 1, bias, beta, alpha)
            return product(out, a[..., :cut], b[..., :cut, :], alignment, out, 1, alpha)
        for dim, size, is_dense in ((-2, m, a.stride(-2) == 1), (-1, n, True)):
            if (cut := _aligned_part(size, is_dense, alignment, item)) == size:
                continue
            for start, length in ((0, cut), (cut, size - cut)):
                part = out.narrow(dim, start, length)
                left = a.narrow(dim, start, length) if dim == -2 else a
                right = b.narrow(dim, start, length) if dim == -1 else b
                added = part if bias is out else _part_of_bias(bias, dim, start, length)
                product(part, left, right, alignment, added, beta, alpha)
            return out
    if bias is None:
        return torch.mm(a, b, out=out) if a.dim() == 2 else torch.bmm(a, b, out=out)
    add: Any = torch.addmm if a.dim() == 2 else torch.baddbmm
    if a.dtype == out.dtype:
        add(bias, a, b, beta=beta, alpha=alpha, out=out)
    elif a.is_cuda:
        add(bias, a, b, out_dtype=out.dtype, beta=beta, alpha=alpha, out=out)
    else:
        add(bias, a.to(out.dtype), b.to(out.dtype), beta=beta, alpha=alpha, out=out)
    return out
