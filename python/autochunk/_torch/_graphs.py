"""Symbolic sizes, operators and fake tensors in an FX graph."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeGuard

import torch
from torch import fx


def expression(size: torch.SymInt) -> str:
    return str(size.node.expr)


def hint(size: torch.SymInt) -> int | None:
    """None for a size that depends on data."""
    value = size.node.hint
    return None if value is None else int(value)


def take_over_count(nonzero: fx.Node) -> None:
    """Makes a new `nonzero` the source of the symbol that the lookups by its mask have."""
    from torch.fx.experimental.symbolic_shapes import CallMethodKey
    from torch.utils._pytree import SequenceKey

    (mask,) = nonzero.all_input_nodes
    lookups = [
        user
        for user in mask.users
        if user.target is torch.ops.aten.index.Tensor and list(user.args[1]) == [mask]  # type: ignore[arg-type]
    ]
    count, like = lookups[0].meta["val"].size(0), mask.meta["val"]
    nonzero.meta["val"] = like.new_empty((like.dim(), count), dtype=torch.int64).t()
    # PyTorch may have found that another symbol is equal, and uses that one from then on.
    nonzero.meta["unbacked_bindings"] = {count.node.expr: (CallMethodKey("size"), SequenceKey(0))}


def has_merged_counts(graph: fx.Graph) -> bool:
    """Whether two sizes that depend on data are taken for one, which Inductor may use too soon."""
    return any(
        symbol != node.meta["val"].size(0).node.expr
        for node in graph.nodes
        if isinstance(value := node.meta.get("val"), torch.Tensor) and value.dim() > 0
        for symbol in node.meta.get("unbacked_bindings") or ()
        if isinstance(value.size(0), torch.SymInt)
    )


def symbols_among(values: Iterable[object]) -> dict[str, int]:
    """The place of each value that is a bare symbol, by its name."""
    named = {expression(x): i for i, x in enumerate(values) if isinstance(x, torch.SymInt)}
    return {name: place for name, place in named.items() if name.isidentifier()}


def is_operator(target: object) -> TypeGuard[torch._ops.OpOverload]:
    return isinstance(target, torch._ops.OpOverload)


def mutates(target: Any) -> bool:
    return bool(target._schema.is_mutable)


def is_pure_pointwise(target: Any) -> bool:
    tags = target.tags
    return torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags


def is_repeatable(node: fx.Node) -> bool:
    """Whether it calls one of PyTorch's own operators, and draws no random numbers."""
    target: Any = node.target
    if target.namespace not in ("aten", "prims"):
        return False
    if torch.Tag.nondeterministic_seeded not in target.tags:
        return True
    parameters = target._schema.arguments
    given = {each.name: each.default_value for each in parameters} | dict(node.kwargs)
    given |= {each.name: value for each, value in zip(parameters, node.args, strict=False)}
    return bool(given.get("dropout_p") == 0)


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
