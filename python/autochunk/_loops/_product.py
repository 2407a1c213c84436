"""Matrix products into a given tensor."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

# cuBLAS needs the dims that are dense in memory to be a multiple of this many bytes for its
# fast kernels, and is four times slower without.
_NEEDED_BYTES = 16
# A product whose every dim is this long repays copying an operand. chunker/cost/ counts on this.
_LEAST_SIZE_TO_COPY = 128

_SETTING_LOCK = threading.Lock()

_ALL = slice(None)
_Block = tuple[slice, slice, slice]  # Of the rows, the depth and the columns.


@functools.lru_cache(maxsize=1024)
def _blocks(
    sizes: tuple[int, ...], a: tuple[int, ...], b: tuple[int, ...], item_size: int, alignment: int
) -> list[_Block]:
    """Cuts off the tails that are in the way of the fast kernels. `a` and `b` are strides."""

    def parts(size: int, is_dense: bool) -> list[slice]:
        is_in_the_way = alignment > 1 and is_dense and size * item_size % _NEEDED_BYTES
        if is_in_the_way and size >= 4 * alignment:
            return [slice(size - size % alignment), slice(size - size % alignment, None)]
        return [_ALL]

    m, k, n = sizes[-3:]
    depth, *tails = parts(k, 1 in (a[-1], b[-2]))
    # The depth's tail goes first, so that only a small partial sum is rounded twice.
    first = [(_ALL, tail, _ALL) for tail in tails]
    return first + [(i, depth, j) for i in parts(m, a[-2] == 1) for j in parts(n, True)]


def _part(matrix: Tensor, rows: slice, columns: slice) -> Tensor:
    return matrix if rows is columns is _ALL else matrix[..., rows, columns]


@contextlib.contextmanager
def _summing_in_float32() -> Iterator[None]:
    """PyTorch refuses a float32 product of float16 operands while it may sum in float16.

    That setting permits and does not oblige. Keeping to it would take a float16 copy of the result.
    """
    matmul = torch.backends.cuda.matmul
    # The setting is the whole process's, and each device's backward pass has its own thread.
    with _SETTING_LOCK:
        allowed, matmul.allow_fp16_accumulation = matmul.allow_fp16_accumulation, False
        try:
            yield
        finally:
            matmul.allow_fp16_accumulation = allowed


def _call_library(
    out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, beta: float, alpha: float
) -> None:
    add: Any = torch.addmm if a.dim() == 2 else torch.baddbmm
    if bias is None:
        (torch.mm if a.dim() == 2 else torch.bmm)(a, b, out=out)
    elif a.dtype == out.dtype:
        add(bias, a, b, beta=beta, alpha=alpha, out=out)
    elif a.is_cuda:
        with _summing_in_float32() if a.dtype == torch.float16 else contextlib.nullcontext():
            add(bias, a, b, out_dtype=out.dtype, beta=beta, alpha=alpha, out=out)
    else:
        add(bias, a.to(out.dtype), b.to(out.dtype), beta=beta, alpha=alpha, out=out)


class _InBlocks:
    def __init__(self, alignment: int, lasts: Sequence[bool], *matrices: Tensor) -> None:
        _, a, b = matrices
        sizes = (*a.shape, b.size(-1))
        self._blocks = _blocks(sizes, a.stride(), b.stride(), a.element_size(), alignment)
        keeps = [flag and len(self._blocks) > 1 for flag in lasts]
        self._kept = [self._parts(i, x) if keeps[i] else None for i, x in enumerate(matrices)]

    def _parts(self, role: int, matrix: Tensor) -> list[Tensor]:
        rows, columns = ((0, 2), (0, 1), (1, 2))[role]
        return [_part(matrix, block[rows], block[columns]) for block in self._blocks]

    def __call__(
        self, out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, beta: float, alpha: float
    ) -> Tensor:
        if len(self._blocks) == 1:
            _call_library(out, a, b, bias, beta, alpha)
            return out
        parts = [self._kept[i] or self._parts(i, x) for i, x in enumerate((out, a, b))]
        for (m, k, n), part, left, right in zip(self._blocks, *parts, strict=True):
            follows_tail = k.stop is not None
            if follows_tail:
                _call_library(part, left, right, part, 1, alpha)
            elif bias is None or bias is out:
                _call_library(part, left, right, None if bias is None else part, beta, alpha)
            else:
                _call_library(part, left, right, _part(bias.expand(out.shape), m, n), beta, alpha)
        return out


def _has_unaligned_rows(matrix: Tensor) -> bool:
    step, pitch = sorted(matrix.stride()[-2:])
    return step == 1 and pitch * matrix.element_size() % _NEEDED_BYTES != 0


def _with_aligned_rows(matrix: Tensor, alignment: int) -> Tensor:
    """Itself, or else a copy whose rows, or columns, are a multiple of `alignment` apart."""
    if not _has_unaligned_rows(matrix):
        return matrix
    rows = matrix.mT if matrix.stride(-1) != 1 else matrix
    *leading, width = rows.shape
    copy = rows.new_empty(*leading, width + -width % alignment)[..., :width].copy_(rows)
    return copy if rows is matrix else copy.mT


def _through_copies(
    alignment: int, out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, *factors: float
) -> Tensor:
    target, a, b = (_with_aligned_rows(each, alignment) for each in (out, a, b))
    multiply = _InBlocks(alignment, [False] * 3, target, a, b)
    multiply(target, a, b, target if bias is out else bias, *factors)
    return out if target is out else out.copy_(target)


def bind_product(
    alignment: int, lasts: Sequence[bool], out: Tensor, a: Tensor, b: Tensor, *_: object
) -> Callable[..., Tensor]:
    """A function of (out, a, b, bias, beta, alpha), for matrices that are laid out as these are.

    It sets out = beta * bias + alpha * a @ b, where `bias` may be `out`, and `out` may be wider.
    `lasts` says which of the three matrices are the very same in each call.

    A dim such as a vocabulary of 50257 is split into an aligned part and a short tail, which is
    as fast as padding it and needs no padded copy of the weight. Only a matrix that has such a dim
    as its rows' length, and is no buffer of the loop's, is copied.
    """
    is_large = a.element_size() == 2 and min(*a.shape[-2:], b.size(-1)) >= _LEAST_SIZE_TO_COPY
    if alignment > 1 and is_large and any(map(_has_unaligned_rows, (out, a, b))):
        return functools.partial(_through_copies, alignment)
    return _InBlocks(alignment, lasts, out, a, b)
