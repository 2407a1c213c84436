"""A module with another forward: its twin.

A twin is an instance of a subclass of the module's class, and shares the module's __dict__. So its
state_dict keys, attributes and methods are the module's own, and the module still runs as before.
The subclass is for that one object. All that is made from it is of the module's own class.
"""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .._torch._distributed import share_fsdp_state
from .._versions import tolerating

_Rebuild = Callable[[torch.nn.Module], Any]

_set_class = object.__dict__["__class__"].__set__


@dataclass(eq=False)
class _Link:
    module: torch.nn.Module
    rebuild: _Rebuild  # Makes the same kind of twin for a copy of the module.
    changed: dict[str, Any] = field(default_factory=dict)
    assigned: dict[str, Any] = field(default_factory=dict)  # By the user, over what is `changed`.
    compiled: Any = None
    on_replaced: Callable[[], None] | None = None  # Called after a `forward` of the user's has run.
    twin: Any = None


def _link_of(instance: object) -> _Link | None:
    link: _Link | None = getattr(type(instance), "_autochunk_link", None)
    return link if link is not None and link.twin is instance else None


class _Changed:
    """Wins over the shared __dict__, and keeps assignments out of it."""

    def __init__(self, name: str, base: type) -> None:
        self._name = name
        self._base = base

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return getattr(self._base, self._name)
        link = _link_of(instance)
        if link is not None:
            return link.assigned.get(self._name, link.changed[self._name])
        if self._name in vars(instance):
            return vars(instance)[self._name]
        return getattr(self._base, self._name).__get__(instance, owner)

    def __set__(self, instance: object, value: object) -> None:
        link = _link_of(instance)
        (vars(instance) if link is None else link.assigned)[self._name] = value

    def __delete__(self, instance: object) -> None:
        link = _link_of(instance)
        (vars(instance) if link is None else link.assigned).pop(self._name, None)


class _Unannounced:
    """Hides a subclass from its other bases' __init_subclass__, which may keep a registry."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass


def _assign(twin: Any, assigned: dict[str, Any]) -> Any:
    for name, value in assigned.items():
        setattr(twin, name, value)
    return twin


def _original(instance: Any, base: type) -> _Link:
    """`object.__new__` can still make other instances. Each is a plain module to its copies."""
    link = _link_of(instance)
    if link is None:
        link = _Link(object.__new__(base), _same)
        object.__setattr__(link.module, "__dict__", vars(instance))
    return link


def _same(module: torch.nn.Module) -> torch.nn.Module:
    return module


def _copying(base: type) -> dict[str, Any]:
    """Copies and pickles are twins of the module's."""

    def shallow(self: Any) -> Any:
        link = _original(self, base)
        return _assign(link.rebuild(copy.copy(link.module)), link.assigned)

    def deep(self: Any, memo: dict[int, Any]) -> Any:
        link = _original(self, base)
        module = copy.deepcopy(link.module, memo)
        # The module's state may refer to its twin, which is then copied by now.
        if id(self) in memo:
            object.__setattr__(memo[id(self)], "__dict__", vars(module))
        else:
            memo[id(self)] = link.rebuild(module)
            _assign(memo[id(self)], copy.deepcopy(link.assigned, memo))
        return memo[id(self)]

    def reduce(self: Any, protocol: int) -> Any:
        link = _original(self, base)
        return link.rebuild, (link.module,), link.assigned or None, None, None, _assign

    return {"__copy__": shallow, "__deepcopy__": deep, "__reduce_ex__": reduce}


def _shared_slots(link: _Link, base: type) -> dict[str, property]:
    return {
        name: property(
            lambda _, name=name: getattr(link.module, name),  # type: ignore[misc]
            lambda _, value, name=name: setattr(link.module, name, value),  # type: ignore[misc]
        )
        for each in base.__mro__
        for name, member in vars(each).items()
        if isinstance(member, types.MemberDescriptorType)
    }


def _twin_type(link: _Link) -> type:
    base: Any = link.module.__class__

    def become(self: Any, kind: type) -> None:
        # As parametrizations, lazy modules and fully_shard do, along with the shared state.
        if self is link.twin:
            link.module.__class__ = kind
            kind = _twin_type(link)
        _set_class(self, kind)

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = base.__call__(self, *args, **kwargs)
        if not torch.compiler.is_compiling() and link.on_replaced and "forward" in link.assigned:
            link.on_replaced()
        return result

    members = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= _copying(base) | _shared_slots(link, base)
    members |= {name: _Changed(name, base) for name in link.changed}
    members["_autochunk_link"] = link
    members["__call__"] = call
    members["__class__"] = property(lambda _: base, become)
    # `Module.compile` leaves a call of the module itself in the shared state.
    members["_compiled_call_impl"] = property(lambda _: None, lambda _, value: None)
    members["__del__"] = lambda _: None  # The state is the module's to release.
    members["__new__"] = lambda _, *args, **kwargs: base.__new__(base, *args, **kwargs)
    construct = {"__call__": lambda _, *args, **kwargs: base(*args, **kwargs)}
    metaclass = type(type(base).__name__, (type(base),), construct)
    twin_type: type = metaclass(base.__name__, (_Unannounced, base), members)
    return twin_type


def _twin(link: _Link) -> Any:
    link.twin = object.__new__(_twin_type(link))
    object.__setattr__(link.twin, "__dict__", link.module.__dict__)
    with tolerating("a sharded module's own methods may fail on the compiled module"):
        share_fsdp_state(link.module, link.twin)
    return link.twin


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Goes by `self`, as `function` does, since a deep copy binds a method to the copy."""

    @functools.wraps(function, updated=())
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        link = _link_of(self)
        if link is None:
            return function(self, *args, **kwargs)
        return link.compiled(*args, **kwargs)

    return forward


def with_forward(
    module: torch.nn.Module,
    forward: Callable[..., Any],
    rebuild: _Rebuild,
    on_replaced: Callable[[], None],
) -> Any:
    link = _Link(module, rebuild, {"forward": forward}, compiled=forward, on_replaced=on_replaced)
    twin = _twin(link)
    if inspect.ismethod(module.forward) and module.forward.__self__ is module:
        link.changed["forward"] = types.MethodType(_method(module.forward.__func__), twin)
    return twin


def with_inner(wrapper: torch.nn.Module, rebuild: _Rebuild) -> Any:
    """For DistributedDataParallel, whose own forward is never part of a graph."""
    return _twin(_Link(wrapper, rebuild, {"module": rebuild(wrapper.get_submodule("module"))}))
