"""A module with another forward."""

import types
from collections.abc import Callable
from typing import Any

import torch


class _Forward:
    """Wins over a `forward` in the shared __dict__, and keeps assignments out of it."""

    def __init__(self, declared: Callable[..., Any], bound: Callable[..., Any]) -> None:
        self._declared = declared
        self._bound = bound

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self._declared if instance is None else self._bound

    def __set__(self, instance: object, value: Callable[..., Any]) -> None:
        self._bound = value


def with_forward(
    module: torch.nn.Module,
    forward: Callable[..., Any],
    rebuild: Callable[[torch.nn.Module], Any],
) -> Any:
    """An instance of the module's class that shares all its state, and calls `forward`.

    So its state_dict keys, attributes, methods and signature are the module's own, and the
    module itself still runs as before. Copies and pickles are `rebuild` of the module's.
    """
    base = type(module)
    members = {
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        "__doc__": base.__doc__,
        "__reduce_ex__": lambda self, protocol: (rebuild, (module,)),
    }
    twin_type: Any = types.new_class(base.__name__, (base,), {}, lambda body: body.update(members))
    twin_type.forward = _Forward(base.forward, forward)
    twin = object.__new__(twin_type)
    object.__setattr__(twin, "__dict__", module.__dict__)
    return twin
