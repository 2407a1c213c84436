"""The dispatcher, storages and autograd in eager mode, as deferred tensors need them."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ._ops import Op

Hooks = tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]]  # For saved tensors.

without_overrides = torch._C.DisableTorchFunctionSubclass
without_any_overrides = torch._C.DisableTorchFunction
without_dispatch = torch._C._DisableTorchDispatch
NO_OVERRIDE = torch._C._disabled_torch_function_impl

# One for all modules, so that compiled layers still share their code. PyTorch's count from 0.
_HOOK_KEY = -1
_KEYS = torch._C.DispatchKey
_BOOKKEEPING = torch._C.DispatchKeySet(_KEYS.ADInplaceOrView)


def hollow(kind: type[Tensor], shape: Any, strides: Any, offset: int, like: Any) -> Any:
    """A tensor with no data, of the dtype and device of `like`."""
    tensor = Tensor._make_wrapper_subclass(
        kind, shape, strides, offset, dtype=like.dtype, device=like.device
    )
    # Else an extension would get a null pointer.
    torch._C._set_throw_on_mutable_data_ptr(tensor)
    return tensor


def is_for_lack_of_data(error: RuntimeError) -> bool:
    return any(each in str(error) for each in ("is not allocated yet", "Cannot access data pointer"))


_LIBRARIES: list[torch.library.Library] = []  # A kernel lasts as long as its library.


def before_setting_data(callback: Callable[[Tensor], None]) -> None:
    """Calls it with the subclass `new` in `tensor.data = new`, which asks no override of `new`.

    The assignment does call one op. Autograd's key answers that, and only subclasses have a higher.
    """
    op = torch.ops.aten._has_compatible_shallow_copy_type.default

    def kernel(tensor: Tensor, new: Tensor) -> Any:
        callback(new)
        return op.decompose(tensor, new)

    _LIBRARIES.append(torch.library.Library("aten", "IMPL"))
    _LIBRARIES[-1].impl(op, never_compiled(kernel), "PythonTLSSnapshot")


class Plainly:
    """Within this context, tensors are plain ones, and views share their base's version."""

    def __enter__(self) -> None:
        self._guards = (without_any_overrides(), without_dispatch(), torch._C._SetExcludeDispatchKeyGuard(_KEYS.ADInplaceOrView, False))
        for guard in self._guards:
            guard.__enter__()

    def __exit__(self, *_: object) -> None:
        for guard in reversed(self._guards):
            guard.__exit__(None, None, None)


def attach(tensor: Tensor, data: Tensor) -> None:
    """Gives a hollow tensor the storage of `data`, at whose first element its own begins."""
    with (
        without_any_overrides(),
        without_dispatch(),
        torch._C._AutoDispatchBelowAutograd(),
        torch._C._ExcludeDispatchKeyGuard(_BOOKKEEPING),
    ):
        offset = data.storage_offset() + tensor.storage_offset()
        tensor.set_(data.untyped_storage(), offset, tensor.shape, tensor.stride())


@contextlib.contextmanager
def at_top_level() -> Iterator[None]:
    """Leaves whatever op, mode and context the caller is in. Gradients are off."""
    with (
        torch.inference_mode(False),
        torch._C._ForceDispatchKeyGuard(
            torch._C.DispatchKeySet(_KEYS.BackendSelect).add(_KEYS.ADInplaceOrView),
            torch._C.DispatchKeySet(_KEYS.Undefined),
        ),
        torch._C._DisableAutocast(),
        _disable_current_modes(),
        without_any_overrides(),
        torch.no_grad(),
    ):
        yield


class Intercepting(TorchDispatchMode):
    """Gives every op to `handle`."""

    def __init__(self, handle: Callable[[Op, Any, dict[str, Any]], Any]) -> None:
        super().__init__()
        self._handle = handle

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(op, args, kwargs or {})


def is_transformed() -> bool:
    """Whether something else traces, watches or differentiates the ops that run now."""
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._get_tracing_state() is not None
    )


def has_function_mode(kind: type) -> bool:
    return any(
        isinstance(torch._C._get_function_stack_at(index), kind)
        for index in range(torch._C._len_torch_function_stack())
    )


def remove_function_mode(mode: object) -> None:
    """Wherever it is on the stack, if it is there at all."""
    stack = [
        torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())
    ]
    for each in reversed(stack):
        if each is not mode:
            torch._C._push_on_torch_function_stack(each)


def never_compiled(function: Callable[..., Any]) -> Any:
    """torch.compiler.disable, which does not import Dynamo until it is called."""
    return torch._disable_dynamo(function)


def is_composite(op: Op) -> bool:
    """Such an op reaches a subclass only in inference mode."""
    return bool(op.has_kernel_for_dispatch_key(_KEYS.CompositeImplicitAutograd))


def size_parameters(op: Op) -> list[bool]:
    """For each parameter, whether it takes sizes, as against dims and the like."""
    return ["SymInt" in parameter.real_type.str() for parameter in op._schema.arguments]


@functools.cache
def _fake_mode() -> Any:
    from torch._subclasses import FakeTensorMode

    mode = FakeTensorMode()
    mode.allow_fallback_kernels = False
    mode.cache_enabled = False  # That cache has no bound.
    return mode


@contextlib.contextmanager
def without_data() -> Iterator[None]:
    """Tensors that are made here have only shapes. An op that fails on them logs nothing."""
    from torch._subclasses import fake_tensor

    was_off, fake_tensor.log.disabled = fake_tensor.log.disabled, True
    try:
        with at_top_level(), _fake_mode():
            yield
    finally:
        fake_tensor.log.disabled = was_off


def storage_id(tensor: Tensor) -> int:
    return int(torch._C._storage_id(tensor))


def version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def is_leaf(tensor: Tensor) -> bool:
    """PyTorch raises for a view that was made without gradients, once its base is written to."""
    try:
        return tensor.is_leaf
    except RuntimeError:
        return True


def copy_on_write(tensor: Tensor) -> Tensor | None:
    """A copy that takes no memory until either side is written to, if the storage allows one."""
    # NumPy, mapped files and other processes keep pointers of their own.
    storage = tensor.untyped_storage()
    if not storage.resizable() or (tensor.is_cpu and storage.is_shared()):
        return None
    try:
        copy = tensor._lazy_clone()
    except RuntimeError:
        return None
    vars(storage)["resize_"] = functools.partial(_resize_unshared, weakref.ref(storage))
    return copy


def unshare(storage: torch.UntypedStorage) -> None:
    """Ends copy-on-write, at no cost if the copies are gone.

    PyTorch 2.14 fails on the next write to a storage that was resized before this, as FSDP does.
    """
    if vars(storage).pop("resize_", None) is not None:
        storage.data_ptr()


def _resize_unshared(reference: Callable[[], Any], size: int) -> Any:
    storage = reference()
    unshare(storage)
    return storage.resize_(size)


def shares_data(copy: Tensor, tensor: Tensor) -> bool:
    """For a result of `copy_on_write`. Unlike data_ptr, this does not count as a write."""
    return bool(torch._C._data_address(copy) == torch._C._data_address(tensor))


def saving_hooks() -> Hooks | None:
    hooks: Hooks | None = torch._C._autograd._top_saved_tensors_default_hooks(False)
    return hooks


def can_hook_saving() -> bool:
    return bool(torch._C._autograd._saved_tensors_hooks_is_enabled())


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
    hooks: dict[int, Any] = tensor._backward_hooks
    return hooks


def has_hooks(node: Any, own: int) -> bool:
    """Whether an autograd node has more hooks from Python than `own`."""
    handles = [node.register_prehook(lambda _: None), node.register_hook(lambda *_: None)]
    count = sum(len(handle.hooks_dict_ref()) - 1 for handle in handles)
    for handle in handles:
        handle.remove()
    return count > own


def hook_module(module: torch.nn.Module, before: Any, after: Any) -> None:
    """Innermost of its hooks. `before` also gets keywords, and `after` runs on errors too."""
    module._forward_pre_hooks[_HOOK_KEY] = before
    module._forward_pre_hooks_with_kwargs[_HOOK_KEY] = True
    module._forward_hooks[_HOOK_KEY] = after
    module._forward_hooks.move_to_end(_HOOK_KEY, last=False)  # type: ignore[attr-defined]
    module._forward_hooks_always_called[_HOOK_KEY] = True


def module_hook(module: torch.nn.Module) -> Any:
    """The `before` of `hook_module`, or None."""
    return vars(module).get("_forward_pre_hooks", {}).get(_HOOK_KEY)


def unhook_module(module: torch.nn.Module) -> None:
    for name in ("pre_hooks", "pre_hooks_with_kwargs", "hooks", "hooks_always_called"):
        getattr(module, f"_forward_{name}").pop(_HOOK_KEY, None)
