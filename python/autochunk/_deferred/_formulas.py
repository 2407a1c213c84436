"""Fused kernels of other libraries that are recorded as the formulas that they compute.

Nothing can look into an autograd.Function, so one that is given a deferred tensor needs it whole.
Each formula here is trusted only after the installed kernel has agreed with it on a sample.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from .._torch._top_level import at_top_level
from ._recorder import hollows

Formula = Callable[..., Tensor]

_SAMPLE_ROWS = 4
_TOLERANCE = 4  # In units of the last place, and never below float32's usual slack.


def _swiglu(gate: Tensor, up: Tensor, gate_factor: float = 1.0, factor: float = 1.0) -> Tensor:
    product = F.silu(gate if gate_factor == 1 else gate * gate_factor) * up
    return product if factor == 1 else product * factor


def _geglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.gelu(gate, approximate="tanh") * up


# By the module and the name of the Function. Those that are in use have been taken out.
_WAITING: dict[tuple[str, str], Formula] = {
    ("liger_kernel.ops.swiglu", "LigerSiLUMulFunction"): _swiglu,
    ("liger_kernel.ops.geglu", "LigerGELUMulFunction"): _geglu,
}


def _results(function: Formula, like: Sequence[Any]) -> list[Tensor]:
    """The value and the gradients, for a sample of each tensor that `like` describes."""
    generator = torch.Generator().manual_seed(0)

    def sample(width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        values = torch.randn(_SAMPLE_ROWS, width, generator=generator, device="cpu")
        return (3 * values).to(device, dtype).requires_grad_()

    args = [sample(*each) if isinstance(each, tuple) else each for each in like]
    value = function(*args)
    tangent = sample(value.shape[-1], value.dtype, value.device).detach()
    inputs = [each for each in args if isinstance(each, Tensor)]
    return [value.detach().clone(), *torch.autograd.grad(value, inputs, tangent)]


@functools.lru_cache(maxsize=256)
def _agree(kernel: Formula, formula: Formula, like: tuple[Any, ...]) -> bool:
    # A checkpoint must not see what is saved here, since its second run will not repeat it.
    unseen = saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)
    with at_top_level(), torch.enable_grad(), unseen:
        try:
            pairs = list(zip(_results(kernel, like), _results(formula, like), strict=True))
        except Exception:
            return False  # The kernel itself will say what is wrong, if anything is.
        return all(
            (got.shape, got.dtype) == (want.shape, want.dtype)
            and (got.float() - want.float()).norm()
            <= max(_TOLERANCE * torch.finfo(want.dtype).eps, 1e-5) * want.float().norm()
            for got, want in pairs
        )


def _adopt(function: Any, formula: Formula) -> None:
    def apply(kind: type, *args: Any, **kwargs: Any) -> Any:
        kernel = super(function, kind).apply
        if torch.compiler.is_compiling() or kind is not function or kwargs or not hollows(args, {}):
            return kernel(*args, **kwargs)
        like = [(x.shape[-1], x.dtype, x.device) if isinstance(x, Tensor) else x for x in args]
        is_even = len({each.shape for each in args if isinstance(each, Tensor)}) == 1
        return (formula if is_even and _agree(kernel, formula, tuple(like)) else kernel)(*args)

    function.apply = classmethod(apply)


def adopt_imported() -> None:
    for module, name in [key for key in _WAITING if key[0] in sys.modules]:
        formula, function = _WAITING.pop((module, name)), getattr(sys.modules[module], name, None)
        if function is not None and "apply" not in vars(function):
            _adopt(function, formula)
