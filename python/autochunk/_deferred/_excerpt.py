"""A part of the record that is to be run as one graph, split into its structure and its numbers.

Excerpts of one structure share their compiled code. Numbers that differ between them become inputs.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .._torch import _eager, _ops, _storages
from .._torch._ops import Op
from ._operands import Operand
from ._record import Read, Step, Value, history, operands_of

aten = torch.ops.aten

# Their second argument may be a tensor as well as a number.
_ARITHMETIC = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)

SIZE, FACTOR = "size", "factor"  # The kinds of number that can become an input.


@functools.cache
def _kinds(op: Op) -> dict[int | str, str]:
    """By the position and the name of the parameter."""
    kinds: dict[int | str, str] = {1: FACTOR} if op in _ARITHMETIC else {}
    names = _ops.parameter_names(op)
    for position, takes_sizes in enumerate(_eager.size_parameters(op)):
        if takes_sizes:
            kinds[position] = kinds[names[position]] = SIZE
    return kinds


def _dense_order(tensor: Tensor) -> tuple[int, ...] | None:
    """Its dims from the innermost, unless it has gaps or overlaps."""
    order = sorted(reversed(range(tensor.dim())), key=tensor.stride)
    if tensor.is_contiguous():
        return tuple(reversed(range(tensor.dim())))
    return tuple(order) if tensor.permute(order[::-1]).is_contiguous() else None


def _writes(step: Step) -> bool:
    return bool(_ops.written_parameters(step.op))


def _base(value: Value) -> object:
    """The key of the value that it is a view of."""
    while value.step is not None and value.step.op.is_view:
        value = value.step.args[0].value
    return value.key()


class Excerpt:
    def __init__(self, outputs: Sequence[Read], wants_gradient: Sequence[bool]) -> None:
        self.outputs = outputs
        self.wants_gradient = wants_gradient
        self.steps = history(outputs)
        self.largest = max((step.large_bytes for step in self.steps), default=0)
        self.inputs: list[Tensor] = []
        self.entries: list[list[Any]] = []  # For each input, the nodes that take its gradient.
        self.positions: dict[Operand, int] = {}  # Among the inputs.
        self.numbers: list[Any] = []
        self.kinds: list[str] = []
        self._gather_inputs()
        self.structure = self._structure()

    def _gather_inputs(self) -> None:
        """One tensor that several calls have read is one input, with one gradient."""
        known: dict[object, int] = {}
        for operand, place in operands_of(self.steps).items():
            tensor = operand.read(place)
            entry = operand.entry() if operand.entry and any(self.wants_gradient) else None
            view = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
            key = (_storages.storage_id(tensor), view, entry and entry.next_functions[0])
            position = self.positions[operand] = known.setdefault(key, len(known))
            if position == len(self.inputs):
                self.inputs.append(tensor)
                self.entries.append([])
            self.entries[position] += [entry] if entry else []

    def _structure(self) -> tuple[Any, ...]:
        def number(value: Any, kind: str) -> Any:
            self.numbers.append(value)
            self.kinds.append(kind)
            return type(value)

        names: dict[object, object] = {op: -1 - index for op, index in self.positions.items()}
        names |= {step: index for index, step in enumerate(self.steps)}

        def read(each: Read) -> object:
            source, index = each.value.key()
            return names[source], index

        inputs = [
            (
                tuple(number(size, SIZE) for size in tensor.shape),
                _dense_order(tensor) or tuple(number(each, SIZE) for each in tensor.stride()),
                (tensor.dtype, tensor.device, bool(entries)),
            )
            for tensor, entries in zip(self.inputs, self.entries, strict=True)
        ]
        steps = [
            (step.op, step.has_grad, *_arguments(step, read, number, lambda x: (type(x), x)))
            for step in self.steps
        ]
        return (*inputs, *steps, *map(read, self.outputs), *self.wants_gradient)

    def layouts(self, numbers: Sequence[Any]) -> list[tuple[list[Any], list[Any]]]:
        """The shape and strides of each input, were the numbers these."""
        given, layouts = iter(numbers), []
        for tensor in self.inputs:
            shape = [next(given) for _ in tensor.shape]
            order = _dense_order(tensor)
            strides: list[Any] = [1] * len(shape) if order else [next(given) for _ in shape]
            for inner, dim in zip(order or (), (order or ())[1:], strict=False):
                strides[dim] = strides[inner] * shape[inner]
            layouts.append((shape, strides))
        return layouts

    def graph(
        self, sizes: Mapping[int, int], negated: Iterable[int], factors: Sequence[int]
    ) -> fx.GraphModule:
        """It takes the variable sizes, the inputs, and a tensor for each variable factor.

        `sizes` says which variable each such number is, or is minus if it is among the `negated`.
        `factors` says which numbers the factors are.
        """
        graph = fx.Graph()
        variables = [graph.placeholder(f"size_{i}") for i in range(len({*sizes.values()}))]
        inputs = [graph.placeholder(f"input_{i}") for i in range(len(self.inputs))]
        given: dict[int, Any] = {index: graph.placeholder(f"factor_{index}") for index in factors}
        given |= {index: variables[variable] for index, variable in sizes.items()}
        given |= {index: graph.call_function(operator.neg, (given[index],)) for index in negated}
        nodes: dict[object, Any] = {(op, 0): inputs[i] for op, i in self.positions.items()}
        first = sum(t.dim() * (1 if _dense_order(t) else 2) for t in self.inputs)
        indices = iter(range(first, len(self.numbers)))

        def call(step: Step, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
            node = graph.call_function(target, args, kwargs)
            file, line, function = step.place
            frame = f'File "{file}", line {line}, in {function}'
            node.meta["stack_trace"] = f"  {frame}\n    {step.place.code()}\n"
            return node

        def add(step: Step) -> None:
            def read(each: Read) -> Any:
                node = nodes[each.value.key()]
                is_cut = each.value.is_tracked and not step.has_grad
                node = call(step, aten.detach.default, node) if is_cut else node
                is_used = not step.op.is_view and not (_writes(step) and each is step.args[0])
                return kept(_base(each.value), node) if is_used else node

            def kept(base: object, node: fx.Node) -> fx.Node:
                """Tracing fails if autograd has saved what is then written to. The copy is free."""
                is_written = last_writes.get(base, -1) > step.serial
                return call(step, aten.clone.default, node) if is_written else node

            def number(value: Any, kind: str) -> Any:
                node = given.get(next(indices), value)
                if kind == SIZE or node is value:
                    return node
                wide = torch.promote_types(step.specs[0].dtype, torch.float32)
                return call(step, aten.to.dtype, node, wide)

            args, kwargs = _arguments(step, read, number, lambda value: value)
            result = call(step, step.op, *args, **dict(kwargs))
            if _kinds(step.op).get(1) == FACTOR:
                result = call(step, aten.to.dtype, result, step.specs[0].dtype)
            if _ops.returns_one_tensor(step.op):
                nodes[step, 0] = kept((step, 0), result)
                return
            for index in read_results.get(step, ()):
                element = call(step, operator.getitem, result, index)
                nodes[step, index] = kept((step, index), element)

        last_writes = {_base(s.args[0].value): s.serial for s in self.steps if _writes(s)}
        read_results: dict[object, dict[int, None]] = {}
        for each in [*self.outputs, *(read for step in self.steps for read in step.reads)]:
            read_results.setdefault(each.value.step, {})[each.value.index] = None
        for step in self.steps:
            add(step)
        results = [nodes[each.value.key()] for each in self.outputs]
        graph.output(
            [
                node if wanted else graph.call_function(aten.detach.default, (node,))
                for node, wanted in zip(results, self.wants_gradient, strict=True)
            ]
        )
        return fx.GraphModule(torch.nn.Module(), graph)


def _arguments(
    step: Step,
    read: Callable[[Read], Any],
    number: Callable[[Any, str], Any],
    other: Callable[[Any], Any],
) -> tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]:
    """A step's positional and keyword arguments, each put through the function for its kind."""

    # Not recursive: a closure that refers to itself would keep the operands until the next gc.
    def one(value: Any, kind: str | None) -> Any:
        if type(value) is list:
            return tuple([item(each, kind) for each in value])
        return item(value, kind)

    def item(value: Any, kind: str | None) -> Any:
        if type(value) is Read:
            return read(value)
        if kind == FACTOR and not step.specs[0].dtype.is_floating_point:
            kind = None
        return number(value, kind) if kind and type(value) in (int, float) else other(value)

    kinds = _kinds(step.op)
    return (
        tuple([one(value, kinds.get(position)) for position, value in enumerate(step.args)]),
        tuple([(name, one(value, kinds.get(name))) for name, value in step.kwargs.items()]),
    )
