"""Below autograd: records an ATen op, or else gets its operands their data and runs it."""

import contextlib
import threading
import weakref
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .._telling import Place
from .._torch import _eager, _engine, _storages
from .._torch._distributed import passes_gradient_on
from .._torch._engine import Hooks
from .._torch._ops import Op
from . import _compute, _shapes
from ._buffers import Buffer, Group, Hollow
from ._deferral import Origin
from ._operands import Operand
from ._record import Read, Spec, Step, Value, leaves, mapped
from ._saving import Saved
from ._shapes import Results, Traits
from ._watch import Watch

aten = torch.ops.aten

_UNSEEN = (
    "code that autochunk cannot record needs its data, or a gradient has reached it from such "
    "code. If that is meant, call autochunk.materialize on it first."
)
_FOREIGN = (
    "a custom autograd.Function has returned it, and only that can give its gradient. "
    "If that is meant, call autochunk.materialize on it."
)


@dataclass
class Call:
    """One call of a torch function, within which ops are recorded."""

    kind: type[Hollow]
    origin: Origin
    place: Place
    hooks: Hooks | None  # The user's, for saved tensors.
    floor: int = 0  # If the call is an amplifier, the elements of what it amplifies.
    stand_ins: list[Buffer] = field(default_factory=list)
    saved: set[int] = field(default_factory=set)  # The storages that autograd has saved.
    is_saving: bool = False

    def stand_in(self, tensor: Tensor, entry: Any) -> Tensor:
        """A tensor that is to the record what `tensor` is to the user."""
        operand = Operand(tensor)
        operand.entry = weakref.ref(entry)
        value = Value(operand, 0, Spec.of(operand.tensor), is_tracked=True)
        self.stand_ins.append(Buffer(value, self.origin, Group()))
        stand_in: Tensor = self.stand_ins[-1].add(self.kind, value, is_visible=False)
        return stand_in

    def pack(self, tensor: Tensor) -> Saved:
        """Autograd gets a tensor of its own, so that we can tell when the user's is gone."""
        buffer = tensor._buffer if isinstance(tensor, Hollow) else None
        if buffer is None:
            with _eager.Plainly():
                self.saved.add(_storages.storage_id(tensor))
                return Saved(tensor.detach(), self.hooks)
        checkpoint = _engine.checkpoint_of(self.hooks)
        if buffer.base.operand is not None:
            buffer.base.operand.is_saved = True
        elif self.hooks is not checkpoint:
            # Such hooks copy it, to move or compress it, so the user may write to it afterwards.
            return Saved(buffer.snapshot(tensor), None)
        self.is_saving = True
        try:
            twin = tensor.detach()
        finally:
            self.is_saving = False
        return Saved(twin, checkpoint)


class _Thread(threading.local):
    call: Call | None = None


THREAD = _Thread()


def users_hooks() -> Hooks | None:
    return _engine.saving_hooks() if THREAD.call is None else THREAD.call.hooks


def hollows(args: Any, kwargs: dict[str, Any]) -> list[Hollow]:
    """Those that have no data."""
    found = leaves((*args, *kwargs.values()) if kwargs else args, Hollow)
    return [tensor for tensor in found if tensor._buffer is not None]


def dispatch(op: Op, args: Any, kwargs: dict[str, Any]) -> Any:
    call, traits, lazy = THREAD.call, _shapes.traits(op), hollows(args, kwargs)
    if lazy and op is aten.detach.default and (call.is_saving if call else not lazy[0]._is_visible):
        return _like(lazy[0], lazy[0]._value, is_visible=False)
    if traits.is_composite and (lazy or call is not None):
        with _eager.Intercepting(dispatch) if call and call.floor else contextlib.nullcontext():
            if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                return result
    cause = _UNSEEN
    if call is not None and any(_is_foreign(tensor) for tensor in lazy):
        cause = _FOREIGN
    elif lazy and traits.is_view and traits.is_recordable:
        if (result := _view(op, args, kwargs)) is not None:
            return result
    elif call is not None and (lazy or call.floor):
        if op is aten.index.Tensor:
            args = (args[0], _without_masks(args[0], args[1]))
        if traits.is_recordable and (result := _record(call, op, traits, args, kwargs)) is not None:
            return result
        cause = (
            f"{op} cannot be put off, or writes it into a tensor that exists whole. "
            "If that is meant, call autochunk.materialize on it first."
        )
    return _run(op, traits, args, kwargs, cause)


def _is_foreign(tensor: Hollow) -> bool:
    """Whether it has a gradient that the record knows nothing of."""
    value = tensor._value
    if value.is_tracked or not torch.is_grad_enabled():
        return False
    with _eager.without_any_overrides():
        if not tensor.requires_grad:
            return False
        if value.step is None or not passes_gradient_on(tensor.grad_fn):
            return True
    value.is_tracked = value.step.has_grad = True
    tensor._watch = value.watch = Watch(tensor)
    return False


def _run(op: Op, traits: Traits, args: Any, kwargs: dict[str, Any], cause: str) -> Any:
    call, hooks = THREAD.call, users_hooks()
    for buffer in call.stand_ins if call is not None and hollows(args, kwargs) else ():
        # The op may write to it.
        assert buffer.base.operand is not None
        buffer.fill(buffer.base.operand.tensor)

    def with_data(arg: Any) -> Any:
        if not isinstance(arg, Hollow) or arg._buffer is None:
            return arg
        if _compute.is_sliver(arg) and not traits.writes and not traits.is_view and is_aten:
            return _compute.copy_of_sliver(arg, hooks)
        _compute.fill(arg, hooks, cause)
        return arg

    is_aten = op.namespace == "aten"
    # Backward begins with ones_like, by when the result has to have been computed.
    if not traits.reads_only_shape or op is aten.ones_like.default:
        args, kwargs = mapped(with_data, args), {k: mapped(with_data, v) for k, v in kwargs.items()}
    with _eager.without_dispatch():
        return op(*args, **kwargs)


def _without_masks(tensor: Tensor, indices: list[Any]) -> list[Any]:
    """A boolean mask is at hand, so what it selects is known, and with that the result's shape."""
    spelled: list[Any] = []
    for index in indices:
        if index is None or index.dtype != torch.bool:
            spelled.append(index)
            continue
        is_large = isinstance(index, Hollow) and index._buffer and index._buffer.floor
        with _eager.without_any_overrides():
            covered = tensor.shape[len(spelled) : len(spelled) + index.dim()]
            if is_large or not covered or index.shape != covered:
                return indices
            spelled += index.nonzero().t().contiguous().unbind()
    return spelled


def _results(op: Op, args: Any, kwargs: dict[str, Any]) -> Results | None:
    def spec(arg: Any) -> Any:
        if not isinstance(arg, Tensor):
            return arg
        is_hollow = isinstance(arg, Hollow) and arg._buffer is not None
        return arg._value.spec if is_hollow else Spec.of(arg)  # type: ignore[attr-defined]

    with _eager.without_any_overrides():
        key = _shapes.frozen(mapped(spec, (*args, *kwargs.values())))
    return _shapes.results(op, key, tuple(kwargs), torch.get_default_dtype())


def _step(op: Op, args: Any, kwargs: dict[str, Any], place: Place) -> Step:
    def read(arg: Any) -> Any:
        if not isinstance(arg, Tensor):
            return arg
        if isinstance(arg, Hollow) and arg._buffer is not None:
            arg._is_read = True
            return arg._buffer.read(arg._value)
        operand = Operand(arg)
        return Read(Value(operand, 0, Spec.of(operand.tensor), is_tracked=False), None)

    return Step(op, mapped(read, args), {k: mapped(read, v) for k, v in kwargs.items()}, place)


def _is_tracked(step: Step, spec: Spec) -> bool:
    return (
        step.has_grad
        and spec.dtype.is_floating_point
        and step.op is not aten.detach.default
        and any(read.value.is_tracked for read in step.reads)
    )


def _packed(tensors: list[Tensor], results: Results) -> Any:
    return tensors[0] if results.container is None else results.container(tensors)


def _like(source: Hollow, value: Value, is_visible: bool) -> Tensor:
    """A view has to be an inference tensor just if its base is one."""
    assert source._buffer is not None
    with _eager.without_any_overrides():
        is_inference = source.is_inference()
    # Outside inference mode, what `detach` gives may be written to.
    is_detached = value.step is not None and value.step.op is aten.detach.default
    if is_inference == torch.is_inference_mode_enabled() or (is_inference and is_detached):
        tensor: Tensor = source._buffer.add(type(source), value, is_visible)
        return tensor
    with torch.inference_mode(is_inference):
        return _like(source, value, is_visible)


def _view(op: Op, args: Any, kwargs: dict[str, Any]) -> Any:
    call, source = THREAD.call, args[0]
    if len(leaves(args, Tensor)) > 1 or (results := _results(op, args, kwargs)) is None:
        return None
    step = _step(op, args, kwargs, source._buffer.origin.place if call is None else call.place)
    views = [
        _like(source, Value(step, index, spec, _is_tracked(step, spec)), source._is_visible)
        for index, spec in enumerate(results.specs)
    ]
    return _packed(views, results)


def _may_write(target: Any) -> bool:
    """A write that autograd does not follow is left to eager mode."""
    if not isinstance(target, Hollow) or (buffer := target._buffer) is None:
        return False
    if buffer.base.operand is not None or target._value.spec.stored() < target._value.spec.numel():
        return False
    return not buffer.base.is_tracked or (target._value.is_tracked and torch.is_grad_enabled())


def _floor(call: Call, traits: Traits, lazy: list[Hollow], others: int, numel: int) -> int:
    """0 for a small result. `others` is the number of elements of the largest small operand."""
    large = [t for t in lazy if t._buffer is not None and t._buffer.is_large(t._value)]
    if large:
        floor = max(tensor._buffer.floor for tensor in large if tensor._buffer is not None)
        if 2 * numel <= max(tensor._value.spec.numel() for tensor in large):
            floor = max(floor, others)
    else:
        floor = call.floor if traits.is_heavy or numel > others else 0
    return floor if numel >= floor * call.origin.policy.amplification else 0


def _record(call: Call, op: Op, traits: Traits, args: Any, kwargs: dict[str, Any]) -> Any:
    """None if the op should run now."""
    tensors = leaves((*args, *kwargs.values()), Tensor)
    lazy = hollows(args, kwargs)
    buffers: list[Any] = [tensor._buffer for tensor in lazy]
    if traits.writes and not _may_write(args[0]):
        return None
    if (results := _results(op, args, kwargs)) is None:
        return None
    with _eager.without_any_overrides():
        real = [t for t in tensors if not isinstance(t, Hollow) or t._buffer is None]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in real):
            return None
        specs = [Spec.of(tensor) for tensor in real]
    specs += [t._value.spec for t, b in zip(lazy, buffers, strict=True) if not b.is_large(t._value)]
    if any(spec.device not in (results.specs[0].device, _CPU) for spec in specs):
        return None
    first, others = results.specs[0], max((spec.stored() for spec in specs), default=0)
    large = [buffer for buffer in buffers if buffer.floor]
    floor = _floor(call, traits, lazy, others, first.numel())
    if not (floor or large) and (not lazy or traits.is_heavy):
        return None
    if (not floor and traits.reads_only_shape) or any(
        b.base.spec.device != first.device for b in buffers
    ):
        return None
    only_masks = all(buffer.is_mask for buffer in large)
    if large and only_masks:
        # The program is filling a buffer in, or holds a value of this size anyway.
        largest = max(buffer.base.spec.numel() for buffer in large)
        if traits.is_heavy or 2 * others >= largest or (traits.writes and others > 1):
            return None
    is_mask = only_masks and bool(large or not tensors or not first.dtype.is_floating_point)
    origin = next((buffer.origin for buffer in large if not buffer.is_mask), call.origin)

    step = _step(op, args, kwargs, call.place)
    largest = max([first.nbytes(), *(buffer.base.spec.nbytes() for buffer in large)])
    operands = [read.value.operand for read in step.reads] + [b.base.operand for b in buffers]
    for operand in filter(None, operands):
        operand.secure(largest)
        operand.is_saved |= _storages.storage_id(operand.tensor) in call.saved
    group = Group.joined(buffer.group for buffer in buffers)
    if traits.writes:
        made, outputs = [args[0]._buffer], [args[0]]
        made[0].last_write = step
        made[0].is_mask &= only_masks
        args[0]._value.is_tracked = args[0]._value.is_tracked or _is_tracked(step, first)
    else:
        values = [
            Value(step, i, spec, _is_tracked(step, spec)) for i, spec in enumerate(results.specs)
        ]
        made = [Buffer(value, origin, group) for value in values]
        outputs = [buffer.add(call.kind, buffer.base, is_visible=True) for buffer in made]
        step.specs, step.buffers = results.specs, [weakref.ref(buffer) for buffer in made]
        for buffer in made:
            if buffer.base.spec.numel() >= floor * origin.policy.amplification:
                buffer.floor, buffer.is_mask = floor, is_mask and floor > 0
    for buffer in made:
        is_reduced = bool(large) and not buffer.floor
        buffer.rounds = max((each.rounds for each in buffers), default=0) + is_reduced
        buffer.length = 0 if large else max((each.length for each in buffers), default=0) + 1
    if floor:
        step.large_bytes = first.nbytes()
        step.origin = None if is_mask else origin
        origin.described = origin.described or _described(first)
        origin.deferral.has_deferred |= not is_mask
    return _packed(outputs, results)


_CPU = torch.device("cpu")


def _described(spec: Spec) -> str:
    name = str(spec.dtype).removeprefix("torch.")
    return f"{name} tensor of shape {list(spec.shape)} ({spec.nbytes() / 2**20:.1f} MiB)"
