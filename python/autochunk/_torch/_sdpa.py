"""The kernels behind scaled_dot_product_attention, each with the same interface.

`lse` is each query's log-sum-exp of its scores, as [batch, heads, queries]. It means the same to
all of them, so one kernel's backward may follow another's forward.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.backends import cuda
from torch.nn.attention import SDPBackend

aten = torch.ops.aten

# The efficient kernel pads `lse` to a multiple of this many queries.
_LSE_ALIGNMENT = 32


class Call(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    is_causal: bool
    scale: float | None


class Kernel(NamedTuple):
    # From whether `lse` is needed, to the result and `lse`.
    forward: Callable[[Call, bool], Sequence[Tensor]]
    # From the result's gradient, the result and `lse`, to the operands' gradients.
    backward: Callable[[Call, Tensor, Tensor, Tensor], Sequence[Tensor]]


def _no_seeds(like: Tensor) -> tuple[Tensor, Tensor]:
    return like.new_empty(2, dtype=torch.int64), like.new_empty((), dtype=torch.int64)


def _cpu(call: Call, _: bool) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_flash_attention_for_cpu
    return tuple(run(*call[:3], 0.0, call.is_causal, attn_mask=call.mask, scale=call.scale))


def _cpu_backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_flash_attention_for_cpu_backward
    lse = lse.transpose(1, 2).contiguous().transpose(1, 2)
    rest = {"attn_mask": call.mask, "scale": call.scale}
    return tuple(run(grad, *call[:3], out, lse, 0.0, call.is_causal, **rest))


def _flash(call: Call, _: bool) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_flash_attention
    return tuple(run(*call[:3], 0.0, call.is_causal, scale=call.scale)[:2])


def _flash_backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_flash_attention_backward
    lengths = (None, None, call.query.size(2), call.key.size(2))
    rest = (*lengths, 0.0, call.is_causal, *_no_seeds(out))
    return tuple(run(grad, *call[:3], out, lse.contiguous(), *rest, scale=call.scale))


def _expanded(call: Call) -> tuple[Tensor | None, ...]:
    mask = None if call.mask is None else call.mask.expand(*call.query.shape[:3], -1)
    return *call[:3], mask


def _efficient(call: Call, needs_lse: bool) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_efficient_attention
    out, lse, *_ = run(*_expanded(call), needs_lse, 0.0, call.is_causal, scale=call.scale)
    return out, lse[:, :, : out.size(2)]


def _efficient_backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_efficient_attention_backward
    lse = F.pad(lse, (0, -lse.size(2) % _LSE_ALIGNMENT), value=math.inf).contiguous()
    out = out.transpose(1, 2).contiguous().transpose(1, 2)
    rest = (*_no_seeds(out), 0.0, [True, True, True, False], call.is_causal)
    return tuple(run(grad, *_expanded(call), out, lse, *rest, scale=call.scale)[:3])


def _cudnn(call: Call, needs_lse: bool) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_cudnn_attention
    out, lse, *_ = run(*call[:4], needs_lse, 0.0, call.is_causal, scale=call.scale)
    return out, lse.flatten(2) if needs_lse else lse


def _cudnn_backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor) -> Sequence[Tensor]:
    run = aten._scaled_dot_product_cudnn_attention_backward
    # cuDNN keeps its plans by the operands' layouts, and takes these two to follow from them.
    grad, out = (_laid_out_like(call.query, each) for each in (grad, out))
    seed = _no_seeds(out)[1]
    rest = (call.mask, None, None, call.query.size(2), call.key.size(2), 0.0, call.is_causal)
    lse = lse.contiguous().unsqueeze(3)
    return tuple(run(grad, *call[:3], out, lse, seed, seed, *rest, scale=call.scale))


def _laid_out_like(query: Tensor, tensor: Tensor) -> Tensor:
    order = sorted(range(4), key=query.stride, reverse=True)
    return tensor.permute(order).contiguous().permute([order.index(dim) for dim in range(4)])


KERNELS = {
    "flash_attention_for_cpu": Kernel(_cpu, _cpu_backward),
    "flash_attention": Kernel(_flash, _flash_backward),
    "efficient_attention": Kernel(_efficient, _efficient_backward),
    "cudnn_attention": Kernel(_cudnn, _cudnn_backward),
}
_NAMES = {
    SDPBackend.FLASH_ATTENTION.value: "flash_attention",
    SDPBackend.EFFICIENT_ATTENTION.value: "efficient_attention",
    SDPBackend.CUDNN_ATTENTION.value: "cudnn_attention",
}


def kernel_for(call: Call, original: str, trains: bool, recurs: bool) -> Kernel:
    """The one that eager mode would take, or else the `original`, which took the whole mask.

    cuDNN takes seconds to plan for a new shape, so it is avoided unless the shape `recurs`.
    """
    if call.query.is_cpu:
        return KERNELS[original]
    is_grouped = call.query.size(1) != call.key.size(1)
    with torch.set_grad_enabled(trains):
        query, key, value = (each.detach().requires_grad_(trains) for each in call[:3])
        given = (query, key, value, call.mask, 0.0, call.is_causal)
        if recurs:
            choice = aten._fused_sdp_choice(*given, enable_gqa=is_grouped)
            return KERNELS[_NAMES.get(choice, original)]
        parameters = cuda.SDPAParams(query, key, value, call.mask, 0.0, call.is_causal, is_grouped)
        if cuda.can_use_flash_attention(parameters):
            return KERNELS["flash_attention"]
        is_efficient = cuda.can_use_efficient_attention(parameters)
        return KERNELS["efficient_attention" if is_efficient else original]
