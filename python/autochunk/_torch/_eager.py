"""The dispatcher in eager mode: subclasses, modes, and ways round them.

Only deferred tensors use this, and they cannot do without any of it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ._ops import Op
from ._top_level import at_top_level

without_overrides = torch._C.DisableTorchFunctionSubclass
without_any_overrides = torch._C.DisableTorchFunction
without_dispatch = torch._C._DisableTorchDispatch
NO_OVERRIDE = torch._C._disabled_torch_function_impl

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
    return any(
        each in str(error) for each in ("is not allocated yet", "Cannot access data pointer")
    )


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
        self._guards = (
            without_any_overrides(),
            without_dispatch(),
            torch._C._SetExcludeDispatchKeyGuard(_KEYS.ADInplaceOrView, False),
        )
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
    return torch._disable_dynamo(function)  # type: ignore[attr-defined]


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
