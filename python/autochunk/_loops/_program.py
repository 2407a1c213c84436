"""One pass through a loop's body, as the core lowered it; chunker/lower/lower.h lists its ops."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx

from .._bridge import _decode
from .._core import Json
from .._kernels._kernel import Kernel
from .._kernels._op import ALIGNMENT, TILES, TilesOp
from ._product import bind_product
from ._segment import Segment, uses_offset

_BUFFER, _PRODUCT, _FUSED = (f"autochunk.{name}" for name in ("buffer", "product", "fused"))
# The layouts of their results follow from their operands'. A user's op may go by the data.
_KNOWN = ("aten.", "prims.", "operator.", "torch.sym_", TILES, _BUFFER, _PRODUCT, _FUSED)
# A schema does not tell these from views that may copy, such as `contiguous`.
_NEVER_COPY = tuple(
    f"aten.{name}."
    for name in ("expand", "narrow", "permute", "select", "slice", "t", "transpose", "unsqueeze")
)
# Sizes are plain integers by now, and these take the host less time.
_OF_INTEGERS: dict[str, Callable[..., Any]] = {"torch.sym_min": min, "torch.sym_max": max}

# Takes a call's arguments, and returns a function for all that are laid out as those are.
_Bind = Callable[..., Callable[..., Any]]
_Bound = dict[int, Callable[..., Any]]  # By the place of a call in the program.


@dataclass
class Scratch:
    """What one run of a loop keeps from chunk to chunk. Nothing is kept between runs."""

    varies: bool  # Whether segments should be compiled for any size.
    options: Mapping[str, str]  # Inductor's, to compile them with.
    buffers: dict[str, Tensor] = field(default_factory=dict)
    prepared: dict[int, list[Any]] = field(default_factory=dict)  # By the size of a chunk.
    bound: dict[tuple[int, int], _Bound] = field(default_factory=dict)  # By that and its alignment.


def _buffer(
    scratch: Scratch,
    name: str,
    shape: list[int],
    dtype: torch.dtype,
    device: torch.device,
    alignment: int,
) -> Tensor:
    """Allocates for the first chunk, which is the largest."""
    held = scratch.buffers.get(name)
    if held is not None and list(held.shape) == shape:
        return held
    pitched = list(shape)
    if len(shape) > 1 and shape[-1] > alignment:
        pitched[-1] += -shape[-1] % alignment
    if held is None:
        held = torch.empty(math.prod(pitched), dtype=dtype, device=device)
    strides = [math.prod(pitched[dim + 1 :]) for dim in range(len(shape))]
    scratch.buffers[name] = held = held.as_strided(shape, strides)
    return held


def _bind_segment(segment: Segment, scratch: Scratch, inputs: list[Any]) -> Callable[..., Any]:
    run = segment.bind(scratch.varies, scratch.options, inputs)
    return lambda _, inputs: run(inputs)


def _call(binds: Sequence[_Bind], bound: _Bound, place: int, *arguments: Any) -> Any:
    run = bound.get(place)
    if run is None:
        run = bound[place] = binds[place](*arguments)
    return run(*arguments)


def _calls_only_known_ops(graph: Json) -> bool:
    targets = [node["target"] for node in graph["nodes"] if node["op"] == "call_function"]
    return all(each.startswith(_KNOWN) for each in targets) and all(
        map(_calls_only_known_ops, graph.get("subgraphs", {}).values())
    )


def _ignores_offset(encoded: Json) -> bool:
    """Whether the offset says nothing but whether products start their sums."""
    targets = {node["name"]: node.get("target") for node in encoded["nodes"]}
    from_offset = {encoded["nodes"][0]["name"]}
    for node in encoded["nodes"]:
        read = _decode.inputs_of(node)
        if node.get("target") == _FUSED:
            segment, _offset, *others = read
            read = read if uses_offset(encoded["subgraphs"][targets[segment]]) else others
        if node.get("target") != _PRODUCT and not from_offset.isdisjoint(read):
            if "size" not in node.get("type", ()):
                return False
            from_offset.add(node["name"])
    return True


def _is_mere_view(node: Json, types: Mapping[str, Json]) -> bool:
    """Whether it reads no element, so that it stays valid as its operand is written."""
    if "size" in node["type"]:
        return True
    if node["target"] != "aten.reshape.default":
        return bool(node["target"].startswith(_NEVER_COPY))
    shapes = (type_["shape"] for type_ in (node["type"], types[_decode.inputs_of(node)[0]]))
    ours, theirs = ([size for size in shape if size != 1] for shape in shapes)
    return ours == theirs


class Program:
    """Called with a Scratch, the chunk's offset and size, and the program's other inputs.

    `is_whole` says which of those others are the same for each chunk. Buffers and views that follow
    from them and from the size are made once for each size. If layouts follow from the size too,
    calls look up their kernels only once.
    """

    def __init__(self, encoded: Json, is_whole: Sequence[bool]) -> None:
        self._binds: list[_Bind] = []  # They keep what they have compiled.
        self._repeats_layouts = _ignores_offset(encoded) and _calls_only_known_ops(encoded)
        types = _decode.types(encoded)
        names = [node["name"] for node in _decode.inputs(encoded)]
        fixed = {name for name, flag in zip(names, [False, True, *is_whole], strict=True) if flag}
        shared: list[Json] = []
        rest: list[Json] = []
        for node in encoded["nodes"][len(names) :]:
            is_fixed = node.get("target") == _BUFFER or (
                node["op"] == "call_function"
                and not node["target"].startswith("autochunk.")
                and fixed.issuperset(_decode.inputs_of(node))
                and _is_mere_view(node, types)
            )
            fixed |= {node["name"]} if is_fixed else set()
            (shared if is_fixed else rest).append(node)
        made = [node["name"] for node in shared]
        output = {"name": "", "op": "output", "args": [[{"node": name} for name in made]]}
        self._prepare = self._function(encoded, names, [*shared, output], fixed)
        self._run = self._function(encoded, names + made, rest, fixed)

    def _function(
        self, encoded: Json, parameters: list[str], nodes: list[Json], fixed: set[str]
    ) -> Any:
        graph = fx.Graph()
        binds, bound, scratch = map(graph.placeholder, ("binds", "bound", "scratch"))
        values: dict[str, Any] = {
            name: graph.placeholder(f"input_{i}") for i, name in enumerate(parameters)
        }

        def call(bind: _Bind, *inputs: Any) -> fx.Node:
            self._binds.append(bind)
            return graph.call_function(_call, (binds, bound, len(self._binds) - 1, *inputs))

        for node in nodes:
            name, target = node["name"], node.get("target", "")
            args, kwargs = _decode.arguments(node, values)
            if node["op"] == "get_attr":
                values[name] = encoded["subgraphs"][target]
            elif node["op"] == "output":
                graph.output(args[0])
            elif target == _BUFFER:
                values[name] = graph.call_function(_buffer, (scratch, name, *args))
            elif target == _PRODUCT:
                lasts = [each in fixed for each in _decode.names_read(node["args"])]
                bind = functools.partial(bind_product, args[3], lasts)
                terms = kwargs.get("bias"), kwargs.get("beta", 1), kwargs.get("alpha", 1)
                values[name] = call(bind, *args[:3], *terms)
            elif target == TILES:
                repeats = [each for each in kwargs["repeats"] if each is not None]
                kernel = Kernel(TilesOp(TilesOp.describe(node), *args[:2]))
                places = kwargs.get("out"), kwargs["into"]
                values[name] = call(kernel.bind, repeats, args[2] + args[3], *places)
            elif target == _FUSED:
                segment = Segment(args[0], kwargs["writes"], kwargs["compiled"])
                values[name] = call(functools.partial(_bind_segment, segment), scratch, args[1])
            else:
                function = _OF_INTEGERS.get(target) or _decode.target(target)
                values[name] = graph.call_function(function, args, kwargs)
        return fx.GraphModule(torch.nn.Module(), graph).forward

    def __call__(self, scratch: Scratch, offset: int, size: int, *inputs: object) -> Any:
        if size not in scratch.prepared:
            scratch.prepared[size] = self._prepare((), {}, scratch, offset, size, *inputs)
        key = size, offset % ALIGNMENT  # Slices that are so far apart are aligned alike.
        bound = scratch.bound.setdefault(key, {}) if self._repeats_layouts else {}
        return self._run(
            self._binds, bound, scratch, offset, size, *inputs, *scratch.prepared[size]
        )
