"""Making a second derivative of a compiled graph an error.

AOTAutograd has none. It raises for one, but only on the way to an input that it has saved for the
backward pass, and is silent about the others. A merged loop saves gradients in the place of its
inputs. So we tie the tangents to all inputs, which leads every such way through that error.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._versions import tolerating


class _Tie(torch.autograd.Function):
    """The first value, which to autograd depends on the others too. It keeps none alive."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, *others: Tensor) -> Tensor:
        ctx.count = len(others)
        return value.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, *[None] * ctx.count


def _functions_since(start: Any, results: Sequence[Any]) -> Iterator[Any]:
    """The compiled graph's node, which is below any views that are made of its results."""
    pending = {each.grad_fn for each in results if isinstance(each, Tensor)}
    seen: set[Any] = set()
    while pending := pending - seen:
        seen.add(node := pending.pop())
        if node is None or node._sequence_nr() <= start._sequence_nr():
            continue
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            yield node
        else:
            pending.update(each for each, _ in node.next_functions)


def next_sequence_number() -> int:
    return torch._C._autograd._get_sequence_nr()


@functools.cache
def _saves_tensors(kind: type) -> bool:
    return any(name.startswith("_raw_saved") for name in dir(kind))


def bytes_of_eager_values(result: Any, since: int) -> int:
    """Of the uncompiled ops behind `result` that keep tensors for backward, from that number on."""
    leaves = torch.utils._pytree.tree_leaves(result)
    pending = [each.grad_fn for each in leaves if isinstance(each, Tensor)]
    seen: set[Any] = {None}
    total = 0
    while pending:
        node: Any = pending.pop()
        if node in seen or node._sequence_nr() < since:
            continue
        seen.add(node)
        pending += [each for each, _ in node.next_functions]
        if _saves_tensors(node.__class__) and not node.name().startswith("CompiledFunction"):
            total += sum(math.prod(x.shape) * x.dtype.itemsize for x in node._input_metadata)
    return total


def _tie_tangents(anchor: Tensor, tangents: Sequence[Tensor | None]) -> Any:
    # In a backward pass, that means create_graph=True.
    if not torch.is_grad_enabled():
        return None
    return tuple(None if each is None else _Tie.apply(each, anchor) for each in tangents)


def refusing_second_derivatives(run: Callable[..., Any], examples: Sequence[Any]) -> Any:
    positions = [i for i, each in enumerate(examples) if getattr(each, "requires_grad", False)]

    @functools.wraps(run)
    def guarded(*args: Any) -> Any:
        anchor = _Tie.apply(torch.empty(0, device="cpu"), *(args[i] for i in positions))
        results = run(*args)
        if anchor.grad_fn is not None:
            with tolerating("a second derivative may lack the chunked part, and not raise"):
                for node in _functions_since(anchor.grad_fn, results):
                    node.register_prehook(functools.partial(_tie_tangents, anchor))
        return results

    return guarded if positions else run
