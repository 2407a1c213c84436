"""Results for a graph that is only explained, for the code after a graph break to go on with."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .._torch import _dynamo, _graphs

# A mask is computed for real if nothing on the way to it has more elements than this.
_MOST_ELEMENTS = 1 << 24
# Such as add_, iadd and __iadd__, but not __add__, or the operator and_.
_WRITER = re.compile(
    r"(?!(and|or|not)_$)\w*[^_]_|(__)?(setitem|i(add|sub|mul|\w+div|mod|pow|and|x?or))(__)?"
)


def _may_write(node: fx.Node) -> bool:
    name = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")
    return node.op.startswith("call") and bool(
        _WRITER.fullmatch(name) or not {"out", "inplace"}.isdisjoint(node.kwargs)
    )


class StandIns:
    """Integers and masks may decide later sizes, so they are real where that is cheap. All else is
    zeros that take no memory."""

    def __init__(self) -> None:
        self.has_guessed = False  # At an integer or a mask.
        self._zeros: list[Tensor] = []

    def results(
        self, module: fx.GraphModule, graph: fx.Graph, arguments: Sequence[Any]
    ) -> list[Any]:
        given = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        outputs: Any = graph.output_node().args[0]
        return [self._result(module, node, given) for node in outputs]

    def _result(self, module: fx.GraphModule, node: fx.Node, given: dict[fx.Node, Any]) -> Any:
        example = node.meta["example_value"]
        if isinstance(example, Tensor) and not example.is_floating_point():
            if (steps := self._steps_to(node, given)) is not None:
                interpreter = fx.Interpreter(module, garbage_collect_values=False, graph=node.graph)
                interpreter.env = dict(given)
                with torch.no_grad(), torch.random.fork_rng(devices=[]):
                    for step in steps:
                        interpreter.env[step] = interpreter.run_node(step)
                return interpreter.env[node]
            self.has_guessed = True
        return self._zeros_like(example)

    def _steps_to(self, result: fx.Node, given: dict[fx.Node, Any]) -> list[fx.Node] | None:
        """Of the calls that make it, in order. None if they are costly, or would not be true."""
        needed, steps = {result}, []
        for node in reversed(result.graph.nodes):
            if node in needed:
                needed.update(node.all_input_nodes)
                steps += [] if node in given else [node]
        # What may be a view of them counts too.
        reached = set(needed)
        for node in result.graph.nodes:
            if not reached.isdisjoint(node.all_input_nodes[:1]):
                reached.add(node)
        zeros = {each.untyped_storage().data_ptr() for each in self._zeros}
        tensors = [x for node, x in given.items() if node in needed and isinstance(x, Tensor)]
        is_true = not any(map(_may_write, reached)) and not any(
            x.requires_grad or x.untyped_storage().data_ptr() in zeros for x in tensors
        )
        is_cheap = all(_dynamo.example_numel(node) <= _MOST_ELEMENTS for node in steps)
        return steps[::-1] if is_true and is_cheap else None

    def _zeros_like(self, example: Any) -> Any:
        if not isinstance(example, Tensor):
            return _graphs.hint(example) if isinstance(example, torch.SymInt) else example
        self._zeros.append(zero := torch.zeros((), dtype=example.dtype, device=example.device))
        shape = [self._zeros_like(size) for size in example.shape]
        return zero.requires_grad_(example.requires_grad).expand(shape)
