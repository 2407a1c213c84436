"""A module with another forward."""

import types
from collections.abc import Callable
from typing import Any

import torch

from ._torch_distributed import share_fsdp_state


class _Forward:
    """Wins over a `forward` in the shared __dict__, and keeps assignments out of it."""

    def __init__(self, declared: Callable[..., Any], bound: Callable[..., Any]) -> None:
        self._declared = declared
        self._bound = bound

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self._declared if instance is None else self._bound

    def __set__(self, instance: object, value: Callable[..., Any]) -> None:
        self._bound = value


def _twin(
    module: torch.nn.Module, rebuild: Callable[[torch.nn.Module], Any], /, **changed: Any
) -> Any:
    """An instance of the module's class that shares all its state, but for what is `changed`.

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
    for name, value in changed.items():
        setattr(twin_type, name, value)
    twin = object.__new__(twin_type)
    object.__setattr__(twin, "__dict__", module.__dict__)
    share_fsdp_state(module, twin)
    return twin


def with_forward(
    module: torch.nn.Module, forward: Callable[..., Any], rebuild: Callable[[torch.nn.Module], Any]
) -> Any:
    return _twin(module, rebuild, forward=_Forward(type(module).forward, forward))


def with_inner(wrapper: torch.nn.Module, rebuild: Callable[[torch.nn.Module], Any]) -> Any:
    """For DistributedDataParallel, whose own forward is never part of a graph."""
    return _twin(wrapper, rebuild, module=rebuild(wrapper.get_submodule("module")))
