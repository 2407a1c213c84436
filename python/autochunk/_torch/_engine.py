"""Eager autograd: hooks for saved tensors, its nodes, and the running backward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Hooks = tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]]  # For saved tensors.


def is_leaf(tensor: Tensor) -> bool:
    """PyTorch raises for a view that was made without gradients, once its base is written to."""
    try:
        return tensor.is_leaf
    except RuntimeError:
        return True


def saving_hooks() -> Hooks | None:
    hooks: Hooks | None = torch._C._autograd._top_saved_tensors_default_hooks(False)
    return hooks


def can_hook_saving() -> bool:
    return bool(torch._C._autograd._saved_tensors_hooks_is_enabled())  # type: ignore[attr-defined]


def checkpoint_of(hooks: Hooks | None) -> Hooks | None:
    """The hooks, if they are those of a non-reentrant checkpoint, in either of its runs."""
    is_checkpoint = hooks and getattr(hooks[0], "__module__", "") == "torch.utils.checkpoint"
    return hooks if is_checkpoint else None


def backward_pass() -> int | None:
    """Tells one running backward pass from another."""
    task = torch._C._current_graph_task_id()
    return None if task < 0 else task


def retains_graph() -> bool:
    return bool(torch._C._autograd._get_current_graph_task_keep_graph())


def after_backward(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def run_last(nodes: list[Any]) -> None:
    """Of the nodes that are ready, autograd runs the newest. Makes all as old as the oldest."""
    oldest = min((node._sequence_nr() for node in nodes), default=0)
    for node in nodes:
        node._set_sequence_nr(oldest)


def gradient_hooks(tensor: Tensor) -> dict[int, Any]:
    """Those that the tensor has now. The dict follows later changes."""
    return {} if tensor._backward_hooks is None else tensor._backward_hooks


def has_hooks(node: Any, own: int) -> bool:
    """Whether an autograd node has more hooks from Python than `own`."""
    handles = [node.register_prehook(lambda _: None), node.register_hook(lambda *_: None)]
    count = sum(len(handle.hooks_dict_ref()) - 1 for handle in handles)
    for handle in handles:
        handle.remove()
    return count > own
