"""FX graph to graph JSON."""

import math
import operator
import os
import re
from typing import Any

import torch
from torch import fx

from .. import _core
from .._core import Json
from .._torch import _graphs, _partitioner

DTYPES = {
    "b8": torch.bool,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "f8e4m3fn": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "f8e4m3fnuz": torch.float8_e4m3fnuz,
    "f8e5m2fnuz": torch.float8_e5m2fnuz,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# The plain Python functions that the core knows.
FUNCTIONS: dict[str, Any] = {
    "operator.add": operator.add,
    "operator.floordiv": operator.floordiv,
    "operator.getitem": operator.getitem,
    "operator.mod": operator.mod,
    "operator.mul": operator.mul,
    "operator.sub": operator.sub,
    "torch.sym_max": torch.sym_max,
    "torch.sym_min": torch.sym_min,
}

# What a node's meta says about how it is to be run: its stream, its memory budget, its rounding.
_ANNOTATIONS = ("custom", "memory_budget", "low_precision_pointwise_barrier")
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)\n(?!\s*File ")(.*)')


def _size(size: int | torch.SymInt) -> int | str:
    return size if isinstance(size, int) else _graphs.expression(size)


def _type(value: object) -> Json:
    if isinstance(value, torch.Tensor):
        if value.dtype not in _DTYPE_NAMES or value.layout != torch.strided or value.is_nested:
            return None
        return {
            "dtype": _DTYPE_NAMES[value.dtype],
            "shape": [_size(size) for size in value.shape],
            "strides": [_size(stride) for stride in value.stride()],
            "device": str(value.device),
        }
    if isinstance(value, int | torch.SymInt) and not isinstance(value, bool):
        return {"size": _size(value)}
    if isinstance(value, list | tuple):
        return {"tuple": [_type(element) for element in value]}
    return None


class _Arguments:
    """Encodes one node's arguments, and notes whether all of them could be read back."""

    def __init__(self) -> None:
        self.is_faithful = True

    def encode(self, value: object) -> Json:
        match value:
            case fx.Node():
                return {"node": value.name}
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": [self.encode(item) for item in value]}
            case torch.dtype() | torch.layout() | torch.memory_format():
                return {"expr": str(value)}
            case torch.device():
                return {"expr": repr(value)}
        # The core needs to know only which nodes it reads.
        self.is_faithful = False
        return [{"node": node.name} for node in nodes_in(value)]


def nodes_in(value: Any) -> list[fx.Node]:
    found: list[fx.Node] = []
    fx.map_arg(value, found.append)
    return found


class Annotations:
    """Numbers the distinct annotations of a graph, which travel with its nodes' locations."""

    def __init__(self, graph: fx.Graph) -> None:
        self.by_number: list[dict[str, Any]] = [{}]
        self._numbers = {repr({}): 0}
        for node in graph.nodes:
            self.number_of(node)

    def number_of(self, node: fx.Node) -> int:
        own = {key: node.meta[key] for key in _ANNOTATIONS if key in node.meta}
        number = self._numbers.setdefault(repr(own), len(self.by_number))
        if number == len(self.by_number):
            self.by_number.append(own)
        return number


def _location(node: fx.Node, annotations: int) -> Json:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [frame for frame in frames if not frame[0].startswith(_PACKAGE)]
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    if not frames and not annotations:
        return None
    file, line, function, code = (own or frames or [("<unknown>", 0, "", "")])[-1]
    location = {"file": file, "line": int(line), "function": function, "code": code.strip()}
    return location | ({"annotations": annotations} if annotations else {})


def _call(node: fx.Node) -> tuple[str, list[str]]:
    """The target's name and its tags."""
    target: Any = node.target
    for name, function in FUNCTIONS.items():
        if target is function:
            return name, []
    if not _graphs.is_operator(target):
        # AOTAutograd has made all else functional. control_deps holds a wait for a stream.
        name = re.sub(r"\W", "_", getattr(target, "__name__", "call"))
        effect = "mutates" if "mutation" in name else "functional"
        return f"python._{name}", ["opaque", "barrier" if name == "control_deps" else effect]
    if target.namespace == "streams":
        return str(target), ["barrier"]
    if _graphs.mutates(target):
        return str(target), ["mutates"]
    if _graphs.is_pure_pointwise(target):
        return str(target), ["pointwise"]
    if _graphs.is_repeatable(node):
        return str(target), ["repeatable"]
    # The core has the schemas of PyTorch's own ops.
    is_told = target.namespace not in ("aten", "prims") and not target.is_view
    return str(target), ["functional"] if is_told else []


def _node(node: fx.Node, annotations: Annotations) -> Json:
    encoded = {"name": node.name, "op": node.op, "type": _type(node.meta.get("val"))}
    if node.op == "placeholder":
        return encoded
    if node.op == "get_attr":
        return encoded | {"target": "attribute"}
    arguments = _Arguments()
    encoded["args"] = [arguments.encode(arg) for arg in node.args]
    if node.op == "output":
        return encoded | {"type": None}
    kwargs = {key: arguments.encode(arg) for key, arg in node.kwargs.items()}
    target, tags = _call(node)
    if not arguments.is_faithful:
        tags.append("opaque")
    tags += _partitioner.tags_of(node)
    call = {"op": "call_function", "target": target, "kwargs": kwargs, "tags": tags}
    return encoded | call | {"location": _location(node, annotations.number_of(node))}


def encode(graph: fx.Graph) -> Json:
    annotations = Annotations(graph)
    return _core.document([_node(node, annotations) for node in graph.nodes])


def size_hints(graph: fx.Graph) -> dict[str, int]:
    """The value that each symbol has in the call that is being compiled."""
    hints = {}
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        for size in value.shape if _type(value) and isinstance(value, torch.Tensor) else [value]:
            if isinstance(size, torch.SymInt) and (name := _graphs.expression(size)).isidentifier():
                hints[name] = _graphs.hint(size)
    return {name: hint for name, hint in hints.items() if hint is not None and hint > 0}
