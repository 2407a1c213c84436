"""A survey of a mask, made once for all layers, and attention that follows it piece by piece.

A survey's first tensor is a table of pieces on the host. The others are copies of what the mask is
made from, since the caller may overwrite those before backward.
"""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._loops._formula import formula
from .._torch import _sdpa
from ._pieces import Cover, Kind, Piece, Spans


def _is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def _empty_survey(
    spans: str, sizes: list[int], operands: list[Tensor], shape: list[int], *_: Any
) -> list[Tensor]:
    table = torch.empty(
        shape[0] * shape[1] + 1, len(Piece._fields), dtype=torch.int32, device="cpu"
    )
    return [table, *(each.new_empty(each.shape) for each in operands)]


def _survey(
    spans: str,
    sizes: list[int],
    operands: list[Tensor],
    shape: list[int],
    device: torch.device,
    rows: int,
    least_scores: int,
) -> list[Tensor]:
    table, *copies = _empty_survey(spans, sizes, operands, shape)
    for copy, operand in zip(copies, operands, strict=True):
        copy.copy_(operand)
    batch, queries, keys = shape
    if _is_capturing(device):  # A CUDA graph cannot wait for the device.
        pieces = [Piece(Kind.MASKED, 0, batch, 0, queries, 0, keys)]
    else:
        first, end, *flags = torch.stack(formula(spans)(sizes, copies)).cpu().numpy()
        found = Spans(first, end, flags[0] != 0, flags[1] != 0)
        pieces = Cover(batch, keys, rows, least_scores).cheapest(found)
    entries = table.numpy()
    entries[0] = len(pieces)
    entries[1 : len(pieces) + 1] = pieces
    return [table, *copies]


class _Attention:
    def __init__(
        self,
        tile: str,
        sizes: list[int],
        survey: list[Tensor],
        operands: list[Tensor],
        kernel: str,
        scale: float | None,
    ) -> None:
        self._tile, self._sizes, self._copies = formula(tile), sizes, survey[1:]
        self._operands, self._kernel, self._scale = operands, kernel, scale
        entries = survey[0].numpy()
        self.pieces = [Piece(*row) for row in entries[1 : entries[0, 0] + 1].tolist()]
        query, key, _ = operands
        self.is_whole = self.pieces[0].shape() == (query.size(0), query.size(2), key.size(2))

    def _mask(self, piece: Piece) -> Tensor:
        query = self._operands[0]
        batch, queries, keys = piece.shape()
        # PyTorch compiles anew for a size of 0 or 1, so the starts are passed plus 2.
        sizes = [piece.batch + 2, batch, piece.query + 2, queries, piece.key + 2, keys]
        sizes += self._sizes
        padded = query.new_empty(self._tile.shape_of_buffer(sizes))
        self._tile(sizes, [*self._copies, padded], is_compiled=not _is_capturing(query.device))
        return padded[..., :keys]

    def calls(self, trains: bool) -> Iterator[tuple[Piece, _sdpa.Kernel, _sdpa.Call]]:
        query, key, value = self._operands
        shapes = collections.Counter(piece.shape() for piece in self.pieces)
        for piece in self.pieces:
            is_masked = piece.kind in (Kind.MASKED, Kind.SWAMPED)
            call = _sdpa.Call(
                query[piece.of_queries()],
                key[piece.of_keys()],
                value[piece.of_keys()],
                self._mask(piece) if is_masked else None,
                piece.kind == Kind.CAUSAL,
                self._scale,
            )
            recurs = self.is_whole or (is_masked and shapes[piece.shape()] > 1)
            if piece.kind == Kind.SWAMPED or (is_masked and recurs):
                yield piece, _sdpa.KERNELS[self._kernel], call
            else:
                yield piece, _sdpa.kernel_for(call, self._kernel, trains, recurs), call
            del call


def _empty(like: Tensor, order: list[int], last: int | None = None, dtype: Any = None) -> Tensor:
    """`order` has the dims from the outermost in memory."""
    shape = [*like.shape[:3], like.size(3) if last is None else last]
    return torch.empty_permuted(shape, order, dtype=dtype or like.dtype, device=like.device)


def _in_order(tensor: Tensor, order: list[int]) -> Tensor:
    is_so = tensor.permute(order).is_contiguous()
    return tensor if is_so else _empty(tensor, order).copy_(tensor)


def _empty_lse(query: Tensor) -> Tensor:
    return query.new_empty(query.shape[:3], dtype=torch.promote_types(query.dtype, torch.float32))


def _empty_results(*arguments: Any) -> tuple[Tensor, Tensor]:
    (query, _, value), _, _, order, _ = arguments[3:]
    return _empty(query, order, value.size(3)), _empty_lse(query)


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    *common, order, trains = arguments
    attention = _Attention(*common)
    if attention.is_whole:
        ((_, kernel, call),) = attention.calls(trains)
        out, lse = kernel.forward(call, trains)
        return _in_order(out, order), lse.contiguous() if trains else _empty_lse(call.query)
    out, lse = _empty_results(*arguments)
    for piece, kernel, call in attention.calls(trains):
        own_out, own_lse = kernel.forward(call, trains)
        out[piece.of_queries()] = own_out
        if trains:
            lse[piece.of_queries()] = own_lse
        del call, own_out
    return out, lse


def _orders(flat: list[int]) -> list[list[int]]:
    return [flat[start : start + 4] for start in (0, 4, 8)]


def _empty_gradients(*arguments: Any) -> list[Tensor]:
    operands, _, _, orders, _ = arguments[3:]
    return [_empty(*pair) for pair in zip(operands, _orders(orders), strict=True)]


def _most_sharing_a_key(pieces: Sequence[Piece]) -> int:
    ends = [(each.batch, each.key_end, -1) for each in pieces]
    depth = most = 0
    for *_, change in sorted(ends + [(each.batch, each.key, 1) for each in pieces]):
        most = max(most, depth := depth + change)
    return most


def _backward(*arguments: Any) -> list[Tensor]:
    *common, flat_orders, given = arguments
    attention, orders = _Attention(*common), _orders(flat_orders)
    if attention.is_whole:
        ((_, kernel, call),) = attention.calls(trains=True)
        gradients = kernel.backward(call, *given)
        return [_in_order(*pair) for pair in zip(gradients, orders, strict=True)]
    query, key, value = common[3]
    # A sum of two is rounded only once anyway.
    is_long_sum = _most_sharing_a_key(attention.pieces) > 2
    wide = torch.promote_types(key.dtype, torch.float32) if is_long_sum else None
    sums = [
        _empty(key, orders[1], dtype=wide).zero_(),
        _empty(value, orders[2], dtype=wide).zero_(),
    ]
    of_query = _empty(query, orders[0])
    for piece, kernel, call in attention.calls(trains=True):
        own = kernel.backward(call, *(each[piece.of_queries()] for each in given))
        of_query[piece.of_queries()] = own[0]
        sums[0][piece.of_keys()].add_(own[1])
        sums[1][piece.of_keys()].add_(own[2])
        del call, own
    return [of_query, sums.pop(0).to(key.dtype), sums.pop().to(value.dtype)]


def _define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    torch.library.define(f"autochunk::{name}", schema, tags=[torch.Tag.needs_exact_strides])
    torch.library.impl(f"autochunk::{name}", "default", run)
    torch.library.register_fake(f"autochunk::{name}", fake)


_COMMON = "str tile, SymInt[] sizes, Tensor[] survey, Tensor[] operands, str kernel, float? scale"
# `shape` is the batch, the queries and the keys.
_define(
    "survey_mask",
    "(str spans, SymInt[] sizes, Tensor[] operands, SymInt[] shape, Device device, int rows, "
    "int least_scores) -> Tensor[]",
    _survey,
    _empty_survey,
)
_define(
    "attention",
    f"({_COMMON}, int[] order, bool trains) -> (Tensor, Tensor)",
    _forward,
    _empty_results,
)
# `given` is the result's gradient, the result and its log-sum-exp.
_define(
    "attention_backward",
    f"({_COMMON}, int[] orders, Tensor[] given) -> Tensor[]",
    _backward,
    _empty_gradients,
)
