"""Graph JSON to FX nodes, for the nodes that the core makes."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import torch

from .._core import Json
from ._encode import FUNCTIONS

_DEVICE = re.compile(r"device\(type='(\w+)'(?:, index=(\d+))?\)")


def target(name: str) -> Any:
    return FUNCTIONS.get(name) or functools.reduce(getattr, name.split("."), torch.ops)


def _constant(source: str) -> object:
    if device := _DEVICE.fullmatch(source):
        return torch.device(":".join(part for part in device.groups() if part))
    return getattr(torch, source.removeprefix("torch."))


def argument(encoded: Json, values: Mapping[str, Any]) -> Any:
    """`values` has what stands for each node, by name."""
    match encoded:
        case list():
            return [argument(item, values) for item in encoded]
        case {"node": name}:
            return values[name]
        case {"tuple": items}:
            return tuple(argument(items, values))
        case {"float": text}:
            return float(text)
        case {"expr": source}:
            return _constant(source)
    return encoded


def arguments(node: Json, values: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    kwargs = {key: argument(arg, values) for key, arg in node.get("kwargs", {}).items()}
    return tuple(argument(node.get("args", []), values)), kwargs


def names_read(encoded: Json) -> list[str]:
    """The nodes that an argument names, in order and with repeats."""
    match encoded:
        case {"node": str(name)}:
            return [name]
        case dict():
            return names_read(list(encoded.values()))
        case list():
            return [name for item in encoded for name in names_read(item)]
    return []


def inputs_of(node: Json) -> list[str]:
    return names_read([node.get("args", []), *node.get("kwargs", {}).values()])


def types(graph: Json) -> dict[str, Json]:
    return {node["name"]: node.get("type") for node in graph["nodes"]}


def inputs(graph: Json) -> list[Json]:
    return [node for node in graph["nodes"] if node["op"] == "placeholder"]
