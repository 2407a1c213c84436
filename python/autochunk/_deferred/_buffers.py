"""Memory that is not there yet, and the tensors that stand for it."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from .._telling import Place
from .._torch import _eager
from ._deferral import Origin
from ._picks import Pick
from ._record import Read, Step, Value
from ._watch import Watch


class Hollow(Tensor):
    """Has no data until its buffer is filled. From then on it is a real tensor in all but class."""

    _buffer: "Buffer | None"
    _value: Value
    _watch: Watch | None
    _is_visible: bool  # Whether the user may hold it, rather than only autograd.
    _is_read: bool  # Whether a record has read it.


class Group:
    """Buffers whose records are connected."""

    __slots__ = ("_parent", "picks")

    def __init__(self) -> None:
        self._parent: Group | None = None
        self.picks: list[Pick] = []  # Those of the whole group, if this is its top.

    def top(self) -> "Group":
        group = self
        while group._parent is not None:
            group = group._parent
        return group

    @staticmethod
    def joined(groups: Iterable["Group"]) -> "Group":
        first, *others = [*dict.fromkeys(group.top() for group in groups)] or [Group()]
        for other in others:
            other._parent = first
            first.picks += other.picks
        return first


class Buffer:
    """The memory of one value and its views."""

    __slots__ = (
        "__weakref__", "_tensors", "base", "floor", "group", "is_mask", "last_write", "length",
        "origin", "rounds",
    )  # fmt: skip

    def __init__(self, base: Value, origin: Origin, group: Group) -> None:
        self.base = base
        self.origin = origin
        self.group = group
        self.last_write: Step | None = None
        self.floor = 0  # If it is large: the elements of the small values that it is made from.
        self.is_mask = False  # Whether it is large, but made from constants and integers alone.
        self.rounds = 0  # How often a large value was reduced on the way to it.
        self.length = 0  # How many steps ago that last happened.
        self._tensors: list[weakref.ref[Hollow]] = []

    def read(self, value: Value | None = None) -> Read:
        return Read(
            value or self.base, self.last_write, self.floor > 0 and not self.is_large(value)
        )

    def is_large(self, value: Value | None = None) -> bool:
        """A view of a large buffer, such as one row, may be small."""
        least = self.floor * self.origin.policy.amplification
        return self.floor > 0 and (value or self.base).spec.numel() >= least

    def add(self, kind: type[Hollow], value: Value, is_visible: bool) -> Any:
        spec = value.spec
        tensor = _eager.hollow(kind, spec.shape, spec.strides, spec.offset, spec)
        tensor._buffer, tensor._value = self, value
        tensor._is_visible, tensor._is_read, tensor._watch = is_visible, False, None
        if value.is_tracked and is_visible:
            tensor._watch = value.watch = Watch(tensor)
        self._tensors.append(weakref.ref(tensor))
        if is_visible and self.base.operand is None:
            _THREAD.buffers[id(self)] = self
        return tensor

    def copy(self, value: Value) -> "Buffer":
        """For a contiguous copy of one of its values, as that is now. No gradient flows back."""
        keywords = {"memory_format": torch.contiguous_format}
        step = Step(torch.ops.aten.clone.default, [self.read(value)], keywords, Place.outside())
        strides = torch.empty(value.spec.shape, device="meta").stride()
        spec = value.spec._replace(strides=strides, offset=0)
        copy = Buffer(Value(step, 0, spec, is_tracked=False), self.origin, self.group)
        step.specs, step.buffers, step.has_grad = [spec], [weakref.ref(copy)], False
        copy.floor = self.floor if self.is_large(value) else 0
        return copy

    def again(self, pick: Pick, kind: type[Hollow]) -> Tensor:
        """A pick of its group, to be computed anew."""
        source = Buffer(pick.recipe.value, self.origin, self.group)
        source.last_write = pick.recipe.write
        copy = source.copy(source.base)
        tensor: Tensor = copy.add(kind, copy.base, is_visible=False)
        return tensor

    def snapshot(self, tensor: Any) -> Tensor:
        with _eager.Plainly():
            copy = self.copy(tensor._value)
        snapshot: Tensor = copy.add(type(tensor), copy.base, is_visible=False)
        return snapshot

    def tensors(self) -> Iterator[Hollow]:
        """Those that are still alive, and without data."""
        return (tensor for each in self._tensors if (tensor := each()) is not None)

    def base_tensor(self) -> Hollow | None:
        found = (each for each in self.tensors() if each._value is self.base and each._is_visible)
        return next(found, None)

    def fill(self, data: Tensor) -> None:
        for tensor in self.tensors():
            _eager.attach(tensor, data)
            tensor._buffer = None
            del tensor._value
        self._tensors.clear()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.buffers: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()


_THREAD = _Thread()


def waiting() -> list[Buffer]:
    """This thread's buffers that have no data, and that the user may still ask for."""
    buffers, found = _THREAD.buffers, []
    for key, buffer in list(buffers.items()) if buffers else ():
        if any(tensor._is_visible for tensor in buffer.tensors()):
            found.append(buffer)
        else:
            del buffers[key]
    return found


def stop_waiting(buffers: Iterable[Buffer]) -> None:
    for buffer in buffers:
        _THREAD.buffers.pop(id(buffer), None)
