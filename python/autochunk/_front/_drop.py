"""Returns None in the place of chosen outputs, from within the compiled function."""

import dataclasses
import functools
import itertools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._versions import tolerating
from ._blanking import blanked
from ._return_hook import returning_through

Key = str | int

_SERIAL = itertools.count()


def keys_of(drop: Key | Sequence[Key]) -> tuple[Key, ...]:
    keys = (drop,) if isinstance(drop, str | int) else tuple(drop)
    if not all(isinstance(key, str | int) for key in keys):
        raise TypeError(f"drop takes names and positions, not {drop!r}")
    return keys


def _fields(output: Any) -> dict[Key, Any]:
    if isinstance(output, tuple | list):
        names = getattr(output, "_fields", range(len(output)))
        return {name: output[position] for position, name in enumerate(names)}
    if dataclasses.is_dataclass(output):
        return {each.name: getattr(output, each.name, None) for each in dataclasses.fields(output)}
    return dict(output) if isinstance(output, Mapping) else {}


def _is_loss(key: Key, value: object) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return key == "loss" or (value.dim() == 0 and value.is_floating_point())


def _named(output: Any, keys: tuple[Key, ...], names: list[Key]) -> tuple[Key, ...]:
    if not isinstance(output, tuple | list):
        return keys
    count = len(names)
    return tuple(names[k] if isinstance(k, int) and -count <= k < count else k for k in keys)


def has_dropped(output: Any, keys: tuple[Key, ...]) -> bool:
    fields = _fields(output)
    return any(key in fields and fields[key] is None for key in _named(output, keys, list(fields)))


def _without(output: Any, keys: tuple[Key, ...], insists: bool) -> Any:
    fields = _fields(output)
    names = list(fields)
    keys = _named(output, keys, names)
    # Where there is a place for the loss, only that says whether this call has one.
    rest = ["loss"] if "loss" in fields else [name for name in names if name not in keys]
    if not any(_is_loss(name, fields[name]) for name in rest):
        return output
    found = [key for key in keys if key in fields]
    if not found and not insists:
        return output
    if not found:
        raise ValueError(f"drop={keys!r} names none of the outputs, which are {names}")
    held = [key for key in found if fields[key] is not None]
    if isinstance(output, tuple | list):
        held = [names.index(key) for key in held]
    return blanked(output, held) if held else output


@functools.cache
def _dropper(keys: tuple[Key, ...], in_eval: bool, insists: bool) -> Callable[[Any], Any]:
    def drop(output: Any) -> Any:
        applies = keys and (in_eval or torch.is_grad_enabled())
        return _without(output, keys, insists) if applies else output

    drop.__name__ = f"_autochunk_drop_{next(_SERIAL)}"
    return drop


def dropping(function: Callable[..., Any], keys: tuple[Key, ...], in_eval: bool) -> Any:
    if keys:
        # A decorator may yet give the result another form, in which the keys are to be found.
        with tolerating("after a graph break, `drop` saves no memory"):
            function = returning_through(function, _dropper(keys, in_eval, insists=False))
    drop = _dropper(keys, in_eval, insists=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        return drop(function(*args, **kwargs))

    # Dynamo limits recompiles, and remembers sizes, by code object and name.
    code = call.__code__.replace(co_name=f"autochunk_call_{next(_SERIAL)}")
    return types.FunctionType(code, call.__globals__, code.co_name, None, call.__closure__)
