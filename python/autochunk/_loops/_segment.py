"""The pointwise ops and reductions between a loop's library calls, compiled by Inductor."""

import itertools
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from .._bridge import _decode, _sizes
from .._core import Json
from .._report import ChunkingWarning
from .._torch._segments import SegmentCompiler, compile_lock

# Without stored intermediates, Inductor's work grows with the paths through a segment.
_MAX_INLINED_OPS = 20_000
_MAX_REMEMBERED_CALLS = 256
# PyTorch's symbols are at least this. An offset is passed as that much more, so that the first
# chunk needs no kernel of its own.
_LEAST_SYMBOL = 2

# A stride that is the size times the stride of this other dim.
_Follows = tuple[int]
# How a size or a stride enters a kernel: as this constant, as a variable (None), or derived.
_Role = int | None | _Follows


def _inside_out(tensor: Tensor) -> list[int]:
    """The dims by stride, with those of size 1 last."""
    return sorted(range(tensor.dim()), key=lambda dim: (tensor.shape[dim] == 1, tensor.stride(dim)))


def _stride_roles(tensor: Tensor, varies: bool) -> tuple[_Role, ...]:
    roles: list[_Role] = list(tensor.stride())
    if not varies:
        return tuple(roles)
    inner = None
    order = _inside_out(tensor)
    for dim in order:
        stride = tensor.stride(dim)
        if tensor.size(dim) == 1:
            # Any stride would do, but from an unusual one PyTorch mispredicts results' layouts.
            later = [d for d in order if d > dim and tensor.size(d) > 1 and tensor.stride(d) > 0]
            roles[dim] = (later[-1],) if later else 1
        elif stride > 0:
            if inner is not None and stride == tensor.size(inner) * tensor.stride(inner):
                roles[dim] = (inner,)
            elif stride > 1:
                roles[dim] = None
            inner = dim
    return tuple(roles)


def _inlined_ops(graph: Json) -> int:
    counts: dict[str, int] = {}
    for node in graph["nodes"]:
        counts[node["name"]] = 1 + sum(
            counts[name] for name in _decode.names_read(node.get("args"))
        )
    return max(counts.values())


def uses_offset(graph: Json) -> bool:
    """A segment's first input is the chunk's offset. Unless that is used, kernels ignore it."""
    return any(graph["nodes"][0]["name"] in _decode.inputs_of(node) for node in graph["nodes"])


@dataclass
class _Kernel:
    roles: tuple[Any, ...]
    accepts: Callable[[Sequence[int]], bool]
    run: Callable[..., Any]


class Segment:
    """Its first results are written into the inputs at `writes`; the rest are returned."""

    def __init__(self, encoded: Json, writes: list[int], is_compiled: bool) -> None:
        self._encoded = encoded
        self._writes = writes
        self._is_compiled = is_compiled
        self._parameters = _decode.inputs(encoded)
        self._uses_offset = uses_offset(encoded)
        self._kernels: list[_Kernel] = []
        self._remembered: dict[tuple[Any, ...], tuple[_Kernel, list[int]]] = {}

    def bind(
        self, varies: bool, options: Mapping[str, str], inputs: list[Any]
    ) -> Callable[[list[Any]], Any]:
        """For inputs with these sizes and layouts. `options` are Inductor's, and never change."""
        inputs = [inputs[0] + _LEAST_SYMBOL if self._uses_offset else 0, *inputs[1:]]
        key = tuple(value if isinstance(value, int) else value.stride() for value in inputs)
        found = self._remembered.get(key)
        if found is None:
            if len(self._remembered) >= _MAX_REMEMBERED_CALLS:
                self._remembered.clear()
            found = self._remembered[key] = self._find(inputs, varies or self._uses_offset, options)
        kernel, variables = found
        is_tensor = [not isinstance(value, int) for value in inputs]
        return lambda inputs: kernel.run(*variables, *itertools.compress(inputs, is_tensor))

    def _find(
        self, inputs: list[Any], varies: bool, options: Mapping[str, str]
    ) -> tuple[_Kernel, list[int]]:
        roles: list[Any] = []
        variables = []
        for value in inputs:
            if isinstance(value, int):
                roles.append(None if varies and value >= _LEAST_SYMBOL else value)
                variables += [value] if roles[-1] is None else []
            else:
                roles.append(_stride_roles(value, varies))
                variables += [value.stride(d) for d, role in enumerate(roles[-1]) if role is None]
        with compile_lock():
            for kernel in self._kernels:
                if kernel.roles == tuple(roles) and kernel.accepts(variables):
                    return kernel, variables
            self._kernels.append(self._compile(inputs, tuple(roles), variables, options))
            return self._kernels[-1], variables

    def _compile(
        self,
        inputs: list[Any],
        roles: tuple[Any, ...],
        variables: list[int],
        options: Mapping[str, str],
    ) -> _Kernel:
        if self._is_compiled:
            try:
                return self._kernel(inputs, roles, SegmentCompiler(variables, options))
            except Exception as error:
                # The graph around it is compiled by now, and eager mode gives the same results.
                message = f"autochunk: part of a loop runs uncompiled, in more memory: {error!r}"
                warnings.warn(message, ChunkingWarning, stacklevel=2)
        return _Kernel(roles, lambda _: True, self._module(inputs, roles, len(variables)).forward)

    def _module(self, inputs: list[Any], roles: tuple[Any, ...], count: int) -> fx.GraphModule:
        """Takes `count` variables, and then the tensors."""
        graph = fx.Graph()
        pending = iter([graph.placeholder(f"v{i}") for i in range(count)])
        values: dict[str, Any] = {}
        for parameter, value, role in zip(self._parameters, inputs, roles, strict=True):
            if isinstance(value, int):
                values[parameter["name"]] = next(pending) if role is None else role
                continue
            for _ in range(role.count(None)):
                next(pending)
            values[parameter["name"]] = graph.placeholder(f"t{len(values)}")
        if self._uses_offset:
            offset = self._parameters[0]["name"]
            values[offset] = graph.call_function(operator.sub, (values[offset], _LEAST_SYMBOL))
        self._add_body(graph, values)
        return fx.GraphModule(torch.nn.Module(), graph)

    def _kernel(
        self, inputs: list[Any], roles: tuple[Any, ...], compiler: SegmentCompiler
    ) -> _Kernel:
        pending = iter(compiler.variables)
        symbols: dict[str, Any] = {}
        fakes = []
        for parameter, value, role in zip(self._parameters, inputs, roles, strict=True):
            if isinstance(value, int):
                symbols[parameter["type"]["size"]] = next(pending) if role is None else role
                continue
            shape = _sizes.evaluate(parameter["type"]["shape"], symbols)
            strides = [next(pending) if each is None else each for each in role]
            for dim in _inside_out(value):
                if isinstance(role[dim], tuple):
                    strides[dim] = shape[role[dim][0]] * strides[role[dim][0]]
            fakes.append(compiler.fake(shape, strides, value))
        largest = max((value.numel() for value in inputs if isinstance(value, Tensor)), default=0)
        inlines = _inlined_ops(self._encoded) <= _MAX_INLINED_OPS
        module = self._module(inputs, roles, len(compiler.variables))
        run, accepts = compiler.compile(module, fakes, largest // 8 if inlines else None)
        return _Kernel(roles, accepts, run)

    def _add_body(self, graph: fx.Graph, values: dict[str, Any]) -> None:
        *nodes, output = self._encoded["nodes"]
        for node in nodes:
            if node["op"] == "call_function":
                target = _decode.target(node["target"])
                values[node["name"]] = graph.call_function(target, *_decode.arguments(node, values))
        results = _decode.argument(output["args"][0], values)
        for index, result in zip(self._writes, results, strict=False):
            written = values[self._parameters[index]["name"]]
            graph.call_function(torch.ops.aten.copy_.default, (written, result))
        graph.output(results[len(self._writes) :])
