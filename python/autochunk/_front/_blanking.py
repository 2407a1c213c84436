"""Copies a container with None in some places.

The original is left alone, since its maker may still hold it. No constructor or setter of its
class runs, since any of them may change other values. Dynamo traces all of this.
"""

import types
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._torch import _attributes

_UNSET = object()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _slots(kind: type) -> list[str]:
    return [
        name
        for each in kind.__mro__
        for name, member in vars(each).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    ]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _declares(kind: type, name: str) -> bool:
    return name in vars(kind)


def _with_items(value: Any, keys: Sequence[Any]) -> Any:
    """A new object of the same class, with no attributes yet."""
    kind: Any = type(value)
    if isinstance(value, tuple | list):
        items = [None if i in keys else value[i] for i in range(len(value))]
        if kind in (tuple, list) or _declares(kind, "n_fields"):
            # The last are named tuples that are written in C, like the result of torch.max.
            return kind(items)
        if _declares(kind, "_field_defaults"):
            # Made by namedtuple itself, so its __new__ is no user's.
            return kind(*items)
        if isinstance(value, tuple):
            return tuple.__new__(kind, items)
        copy = list.__new__(kind)
        # Dynamo traces only the first form.
        if kind.extend is list.extend:
            copy.extend(items)
        else:
            list.extend(copy, items)
        return copy
    if kind in (dict, OrderedDict):
        return kind({key: None if key in keys else item for key, item in value.items()})
    if not isinstance(value, dict):
        return object.__new__(kind)
    store: Any = OrderedDict if isinstance(value, OrderedDict) else dict
    copy = dict.__new__(kind)
    for key, item in store.items(value):
        store.__setitem__(copy, key, None if key in keys else item)
    return copy


def blanked(value: Any, keys: Sequence[Any]) -> Any:
    """`keys` are positions in a sequence, keys of a mapping, or else names of attributes."""
    copy = _with_items(value, keys)
    if type(value) in (tuple, list, dict, OrderedDict):
        return copy
    attributes = {name: getattr(value, name, _UNSET) for name in _slots(type(value))}
    attributes.update(_attributes.attributes(value))
    is_wrapper = isinstance(value, Mapping) and not isinstance(value, dict)
    for name, attribute in attributes.items():
        if name in keys:
            attribute = None
        elif is_wrapper and isinstance(attribute, dict):
            # Such as a UserDict's `data`.
            attribute = blanked(attribute, [k for k in keys if attribute.get(k) is value[k]])
        if attribute is not _UNSET:
            object.__setattr__(copy, name, attribute)
    return copy
