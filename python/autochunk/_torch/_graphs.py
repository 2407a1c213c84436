"""Symbolic sizes, operators and fake tensors in an FX graph."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeGuard

import torch
from torch import fx


def expression(size: torch.SymInt) -> str:
    return str(size.node.expr)


def hint(size: torch.SymInt) -> int | None:
    """None for a size that depends on data."""
    value = size.node.hint
    return None if value is None else int(value)


def is_operator(target: object) -> TypeGuard[torch._ops.OpOverload]:
    return isinstance(target, torch._ops.OpOverload)


def mutates(operator: Any) -> bool:
    return bool(operator._schema.is_mutable)


def is_pure_pointwise(operator: Any) -> bool:
    tags = operator.tags
    return torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags


def view_base(node: fx.Node) -> fx.Node:
    while is_operator(node.target) and node.target.is_view:
        node = node.all_input_nodes[0]
    return node


@contextlib.contextmanager
def fake_mode_of(graph: fx.Graph) -> Iterator[None]:
    from torch._dispatch.python import enable_python_dispatcher
    from torch._guards import detect_fake_mode

    mode = detect_fake_mode([node.meta.get("val") for node in graph.find_nodes(op="placeholder")])
    assert mode is not None
    with mode, enable_python_dispatcher(), torch.no_grad(), torch._C._DisableAutocast():
        yield


def flat_results(output: fx.Node) -> list[Any]:
    results = output.args[0]
    return list(results) if isinstance(results, list | tuple) else [results]
