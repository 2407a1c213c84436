"""Edits an FX graph to match the core's. Nodes that kept their names stay the same objects."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx

from .._attention import _ops  # noqa: F401  Defines the ops that the core names.
from .._bridge import _decode, _encode
from .._core import Json
from .._debug import _checked_loop, _verify
from .._loops import _formula, _loop, _snapshot
from .._torch import _graphs, _inductor, _partitioner

_CONSTANTS = torch.ops.aten.full.default, torch.ops.prims.iota.default


class _Editor:
    def __init__(self, graph: fx.Graph, answer: Json, repro: Json) -> None:
        self._repro = repro
        self._graph = graph
        self._answer = answer
        self._old: dict[str, fx.Node] = {node.name: node for node in graph.nodes}
        self._annotations = _encode.Annotations(graph).by_number
        self._annotation: dict[str, Any] = {}  # The last new node's.
        self._old_targets = {node.target for node in graph.nodes}
        self._nodes = dict(self._old)
        self._types = _decode.types(answer["graph"])
        self._attributes = {
            node["name"]: node["target"]
            for node in answer["graph"]["nodes"]
            if node["op"] == "get_attr"
        }
        self._forward: dict[str, fx.Node] = {}  # What comes before the node being added.
        self._output = graph.output_node()
        self._backward: set[str] = set()  # All that depends on a tangent.
        for node in answer["graph"]["nodes"]:
            read = _decode.names_read(node.get("args", []))
            if node["name"].startswith("tangents") or not self._backward.isdisjoint(read):
                self._backward.add(node["name"])

    def apply(self) -> None:
        wanted = [
            node
            for node in self._answer["graph"]["nodes"]
            if node["name"] in self._old or node["op"] != "get_attr"
        ]
        # All that can fail comes first, and can be undone.
        try:
            with self._graph.inserting_before(self._output), _graphs.fake_mode_of(self._graph):
                for node in wanted:
                    if node["name"] not in self._old:
                        self._add(node)
                    if node["name"] not in self._backward:
                        self._forward[node["name"]] = self._nodes[node["name"]]
            rewired = [self._rewired(node) for node in wanted if node["name"] in self._old]
        except Exception:
            self._keep_only(set(self._old.values()))
            raise
        results = _graphs.flat_results(self._output)
        for node, args, kwargs in rewired:
            node.args, node.kwargs = args, kwargs
        _inductor.forget_gaps(self._output, results)
        for node in wanted:
            if node["op"] not in ("placeholder", "output"):
                self._output.prepend(self._nodes[node["name"]])
        self._keep_only({self._nodes[node["name"]] for node in wanted})
        for node in wanted:
            _partitioner.set_tags(self._nodes[node["name"]], node.get("tags", ()))
        self._forbid_recomputing([node["name"] for node in wanted if node["name"] not in self._old])

    def _forbid_recomputing(self, new: list[str]) -> None:
        """Keeps the partitioner from computing a region's operands again in backward.

        It stores what a product or a loop reads in backward. Once that reader has moved to forward,
        it might store an input in the operand's place, which the caller is free to overwrite.
        Constants have no input, and to store one takes a kernel of its own.
        """
        touched: set[fx.Node] = set()
        stored: set[fx.Node] = set()
        constants: set[fx.Node] = set()
        for name in new:
            node = self._nodes[name]
            read = node.all_input_nodes
            if node.target in _CONSTANTS or (read and constants.issuperset(read)):
                constants.add(node)
            bases = map(_graphs.view_base, (node, *read))
            if name not in self._backward:
                touched.update(bases)
            elif node.target in (_loop.OP, _checked_loop.OP):
                stored.update(bases)
        for node in touched - stored - constants:
            if node.op == "call_function" and isinstance(node.meta.get("val"), Tensor):
                _partitioner.save_unless_tagged(node)

    def _add(self, encoded: Json) -> None:
        name = encoded["name"]
        args: tuple[Any, ...]
        kwargs: dict[str, Any]
        if program := self._answer["programs"].get(name):
            target, kwargs = _loop.OP, {}
            args = _loop.arguments(encoded, program, self._nodes, self._types)
            if check := self._answer["checks"].get(name):
                target, check = _checked_loop.OP, _verify.with_programs(check, self._answer)
                args = _checked_loop.arguments(args, check, self._forward, self._repro)
        elif "snapshot" in encoded.get("tags", ()):
            args, kwargs = _decode.arguments(encoded, self._nodes)
            # Nothing writes to a literal, and Inductor cannot pass one to an op of ours.
            is_literal = args[0].op == "get_attr"
            target = torch.ops.aten.lift_fresh_copy.default if is_literal else _snapshot.OP
        else:
            target = _decode.target(encoded["target"])
            if target not in self._old_targets and _inductor.needs_decomposing(target):
                raise ValueError(f"the core has made {target}, which Inductor cannot lower")
            args, kwargs = _decode.arguments(encoded, self._with_formulas(encoded))
        node = self._graph.create_node("call_function", target, args, kwargs, name=name)
        self._nodes[name] = node
        fake_args, fake_kwargs = fx.map_arg((args, kwargs), lambda arg: arg.meta["val"])
        if target is torch.ops.aten.nonzero.default:
            _graphs.take_over_count(node)
        else:
            node.meta["val"] = target(*fake_args, **fake_kwargs)
        if place := encoded.get("location"):
            frame = f'File "{place["file"]}", line {place["line"]}, in {place["function"]}'
            node.meta["stack_trace"] = f"  {frame}\n    {place['code']}\n"
            self._annotation = self._annotations[place.get("annotations", 0)]
        node.meta.update({key: copy.copy(value) for key, value in self._annotation.items()})
        if (program or target is _snapshot.OP) and name not in self._backward:
            # Else a low activation_memory_budget would run it again in backward.
            _partitioner.save_unless_tagged(node)

    def _with_formulas(self, encoded: Json) -> Mapping[str, Any]:
        """What stands for each node that it reads. A subgraph is passed as a string."""
        graph = self._answer["graph"]
        return {
            name: self._nodes.get(name)
            or _formula.describe(graph["subgraphs"][self._attributes[name]])
            for name in _decode.inputs_of(encoded)
        }

    def _rewired(self, encoded: Json) -> tuple[fx.Node, Any, Any]:
        node = self._old[encoded["name"]]
        names = _decode.inputs_of(encoded)
        if len(names) != len(_encode.nodes_in((node.args, node.kwargs))):
            raise ValueError(f"the arguments of {node.name} changed in number")
        position = itertools.count()
        args, kwargs = fx.map_arg(
            (node.args, node.kwargs), lambda _: self._nodes[names[next(position)]]
        )
        return node, args, kwargs

    def _keep_only(self, kept: set[fx.Node]) -> None:
        doomed = [node for node in self._graph.nodes if node not in kept]
        for node in doomed:
            node.args, node.kwargs = (), {}
        for node in doomed:
            self._graph.erase_node(node)


def apply(graph: fx.Graph, answer: Json, repro: Json) -> None:
    """If this raises, the graph is as it was. `repro` is for the answer's checks, if they fail."""
    _Editor(graph, answer, repro).apply()
