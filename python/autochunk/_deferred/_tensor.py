"""Above autograd: what a torch function does when it is given a deferred tensor."""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from .._telling import Place
from .._torch import _eager, _engine
from . import _compute, _recorder
from ._buffers import Buffer, Hollow
from ._deferral import Origin
from ._picks import correction
from ._record import leaves
from ._recorder import THREAD, Call, hollows, users_hooks
from ._saving import Saved
from ._shortcut import WATCHED, Entry

# Small steps in a row. By then the program has left the large value behind.
_LONGEST_TAIL = 64
_ORDINARY = (Tensor, torch.nn.Parameter)
_IF_MEANT = "If that is meant, call autochunk.materialize on it first."


class DeferredTensor(Hollow):
    @classmethod
    @_eager.never_compiled
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _handler(func)(func, args, kwargs or {})

    @classmethod
    @_eager.never_compiled
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _recorder.dispatch(op, args, kwargs or {})


class _Passive(DeferredTensor):
    """The class of a tensor that has its data, while a function must not be sent to us."""

    __torch_function__ = _eager.NO_OVERRIDE


def _replaced(function: Callable[[Tensor], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_replaced(function, each) for each in value])
    if type(value) is dict:
        return {key: _replaced(function, each) for key, each in value.items()}
    return function(value) if isinstance(value, Tensor) else value


def materialize(tensor: Tensor, cause: str | None = None) -> Tensor:
    """A plain view of all its data."""
    if not isinstance(tensor, Hollow):
        return tensor
    if tensor._buffer is not None and cause is None:
        tensor._buffer.origin.deferral.has_outcome = True
    _compute.fill(tensor, users_hooks(), cause)
    with _eager.without_any_overrides():
        if _engine.is_leaf(tensor):
            return tensor.detach().requires_grad_() if tensor.requires_grad else tensor.detach()
        with torch.inference_mode(False):
            plain: Tensor = torch.ops.aten.alias.default(tensor)
        return plain


def _needs_data(func: Any) -> str:
    return f"{_name(func)} needs its data. {_IF_MEANT}"


def _directly(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    with _eager.without_overrides():
        return func(*args, **kwargs)


def _on_data(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """For a function that needs the tensor object itself to have its data."""
    for tensor in hollows(args, kwargs):
        _compute.fill(tensor, users_hooks(), _needs_data(func))
    return _directly(func, args, kwargs)


def _on_plain(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    is_slice = any(map(_compute.is_sliver, hollows(args, kwargs)))
    cause = f"{_name(func)} is given a view of it. Clone that first." if is_slice else None
    plain = functools.partial(materialize, cause=cause or _needs_data(func))
    return func(*_replaced(plain, args), **_replaced(plain, kwargs))


def _on_copy(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """For a function that only reads, so that one row costs no more than one row."""
    if _compute.is_sliver(args[0]):
        args = (_compute.copy_of_sliver(args[0], users_hooks()), *args[1:])
    return _on_plain(func, args, kwargs)


def _deep_copy(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return copy.deepcopy(materialize(args[0], _needs_data(func)), *args[1:], **kwargs)


def _fill_diagonal(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """PyTorch does it by as_strided, which cannot be recorded."""
    if len(args) != 2 or kwargs or args[0].dim() != 2:
        return _call(func, args, kwargs)
    args[0].diagonal().fill_(args[1])
    return args[0]


def _hook(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    with _eager.without_overrides():
        handle = func(*args, **kwargs)
        if args[0]._watch is not None:
            args[0]._watch.note_hooks(args[0])
    return handle


def _retain(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if args[0]._watch is not None:
        args[0]._watch.note_request()
    return _directly(func, args, kwargs)


def _node(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    frame: Any = sys._getframe(1)
    while frame.f_code.co_name in ("__torch_function__", "_fn", "inner"):
        frame = frame.f_back
    asker, watch = frame.f_globals.get("__name__", ""), args[0]._watch
    if watch is not None and asker == "torch.autograd.graph":
        watch.note_request()
    elif watch is not None and not asker.startswith("torch."):
        watch.note_exposure()
    return _directly(func, args, kwargs)


def _differentiate(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    asked = args[1] if func is torch.autograd.grad and len(args) > 1 else kwargs.get("inputs")
    for tensor in leaves(asked.values() if isinstance(asked, dict) else [asked], Hollow):
        if tensor._watch is not None:
            tensor._watch.note_request()
        _compute.fill(tensor, users_hooks(), WATCHED)
    given = leaves((*args, *kwargs.values()), Hollow)
    for tensor in given:
        _compute.fill(tensor, users_hooks(), "a backward pass begins at it.")
    # Overrides cannot just be turned off, since hooks and checkpoints would run without them too.
    for tensor in given:
        tensor.__class__ = _Passive
    try:
        return func(*args, **kwargs)
    finally:
        for tensor in given:
            tensor.__class__ = DeferredTensor


def _name(func: Any) -> str:
    name = getattr(func, "__name__", "")
    return str(getattr(func.__self__, "__name__", "")) if name in ("__get__", "__set__") else name


def _writes_to_real(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    name = _name(func).partition(".")[0]
    writes = (name.endswith("_") and not name.endswith("__")) or name in _WRITING_OPERATORS
    targets = leaves([args[:1] if writes else (), kwargs.get("out")], Tensor)
    return "out" in kwargs or any(getattr(each, "_buffer", None) is None for each in targets)


def why_not(origin: Origin, tensors: list[Tensor]) -> str | None:
    """Why a call with these tensors cannot be part of a record."""
    if origin.backward_pass != _engine.backward_pass():
        return "the backward pass of a custom autograd.Function, or a hook, reads it."
    checkpoint = _engine.checkpoint_of(_engine.saving_hooks())
    if checkpoint is not None and checkpoint != origin.checkpoint:
        return "it is used within a checkpoint that it was not made in. Leave that checkpoint out."
    return why_not_here(tensors)


def why_not_here(tensors: list[Tensor]) -> str | None:
    if _eager.is_transformed() or not _engine.can_hook_saving():
        return "a dispatch mode, a tracer or a transform such as vmap is active."
    for tensor in tensors:
        if isinstance(tensor, Hollow):
            continue
        if type(tensor) not in _ORDINARY:
            return f"an operand is a {type(tensor).__name__}, not a plain tensor."
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            return "an operand is not a dense tensor."
        if tensor.is_complex() or tensor.is_meta or tensor.is_neg():
            return "an operand is a complex or a meta tensor."
    return None


def _call(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    lazy = hollows(args, kwargs)
    with _eager.without_overrides():
        tensors = leaves((*args, *kwargs.values()), Tensor)
        is_ours = all(isinstance(each, Hollow) or type(each) in _ORDINARY for each in tensors)
        buffers = [tensor._buffer for tensor in lazy if tensor._buffer is not None]
        causes = (why_not(origin, tensors) for origin in {buffer.origin for buffer in buffers})
        cause = next(filter(None, causes), None)
    if cause is not None or not is_ours:
        for tensor in lazy:
            _compute.fill(tensor, None, cause)
        return _directly(func, args, kwargs) if is_ours else _on_plain(func, args, kwargs)
    if not lazy or THREAD.call is not None or _writes_to_real(func, args, kwargs):
        return _directly(func, args, kwargs)
    for buffer in buffers:
        if buffer.floor and buffer.group.top().picks:
            args, kwargs = _replaced(functools.partial(_picked_again, buffer), (args, kwargs))
    try:
        return record(func, args, kwargs, buffers[0].origin, floor=0)
    except RuntimeError as error:
        if not _eager.is_for_lack_of_data(error):
            raise
    return _on_data(func, args, kwargs)  # It reads an operand's memory without calling an op.


def _picked_again(large: Buffer, tensor: Tensor) -> Tensor:
    if getattr(tensor, "_buffer", None) is not None:
        return tensor
    with _eager.without_any_overrides():
        pick = next((each for each in large.group.top().picks if each.has_view(tensor)), None)
        if pick is None:
            return tensor
        both, positions = [pick.given, large.again(pick, DeferredTensor)], pick.positions(tensor)
    if positions is not None:
        both = [each.flatten()[positions] for each in both]
    return tensor + correction(tensor.detach(), *both)


def record(func: Any, args: Any, kwargs: dict[str, Any], origin: Origin, floor: int) -> Any:
    """Calls `func`, with its ops recorded. With a `floor`, it amplifies so many elements."""
    hooks, lazy = _engine.saving_hooks(), hollows(args, kwargs)
    is_large = floor > 0 or any(tensor._buffer and tensor._buffer.floor for tensor in lazy)
    for tensor in lazy:
        if (buffer := tensor._buffer) is not None and not buffer.floor:
            is_deep = is_large and buffer.rounds >= origin.policy.most_rounds
            if is_deep or buffer.length >= _LONGEST_TAIL:
                _compute.fill(tensor, hooks, None)
    call = Call(DeferredTensor, origin, Place.outside(), hooks, floor)

    def entered(tensor: Tensor) -> Tensor:
        if getattr(tensor, "_buffer", None) is not None or not tensor.requires_grad:
            return tensor
        stand_in: Tensor = Entry.apply(tensor, call.stand_in)
        return stand_in

    with _eager.without_overrides():
        given = (args, kwargs)
        if torch.is_grad_enabled():
            args, kwargs = _replaced(entered, given)
        THREAD.call = call
        try:
            with saved_tensors_hooks(call.pack, Saved.load):
                if not floor:
                    result = func(*args, **kwargs)
                else:
                    with _eager.Intercepting(_recorder.dispatch):
                        result = func(*args, **kwargs)
        finally:
            # Autograd keeps the call, for its hook, even where a checkpoint drops what is saved.
            THREAD.call, stand_ins, call.stand_ins = None, call.stand_ins, []
        if stand_ins and any(each._buffer in stand_ins for each in hollows([result], {})):
            # As in x.expand_as(logits). The user is owed a view of x itself.
            return func(*given[0], **given[1])
    return result


_WRITING = "setitem iadd isub imul idiv itruediv ifloordiv imod ipow iand ior ixor"
_WRITING_OPERATORS = {f"__{name}__" for name in _WRITING.split()}
_HANDLERS: dict[Callable[..., Any], str] = {
    _directly: """shape dtype device layout ndim requires_grad is_leaf is_cuda is_cpu is_meta
        is_sparse is_nested is_quantized is_mps is_xpu grad _base _version output_nr retains_grad
        nbytes itemsize names size dim numel nelement ndimension stride storage_offset get_device
        is_contiguous is_floating_point is_complex is_inference element_size __len__ __hash__
        __dir__ _backward_hooks""",
    _on_copy: "tolist item __float__ __int__ __index__ __bool__ __complex__ __repr__ __format__",
    _on_plain: """numpy __array__ __dlpack__ __cuda_array_interface__ __reduce_ex__ data_ptr
        const_data_ptr untyped_storage storage _typed_storage share_memory_ is_shared is_set_to
        apply_ map_ map2_""",
    _deep_copy: "__deepcopy__",
    _on_data: "detach_ set_ resize_ resize_as_",
    _fill_diagonal: "fill_diagonal_",
    _hook: "register_hook",
    _retain: "retain_grad",
    _node: "grad_fn",
}
_BY_NAME = {name: handler for handler, names in _HANDLERS.items() for name in names.split()}


@functools.lru_cache(maxsize=4096)
def _handler(func: Any) -> Callable[[Any, Any, dict[str, Any]], Any]:
    if func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
        return _differentiate
    name = _name(func)
    if getattr(func, "__name__", "") == "__set__":
        return _on_data if name == "data" else _directly
    return _BY_NAME.get(name, _call)


def _before_becoming_data(tensor: Tensor) -> None:
    if isinstance(tensor, Hollow):
        _compute.fill(tensor, users_hooks(), f"it is assigned to `.data`. {_IF_MEANT}")


_eager.before_setting_data(_before_becoming_data)
