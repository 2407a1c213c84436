"""Conditions on a graph's symbolic sizes. A call that breaks one is compiled anew."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from ._graphs import symbols_among


def input_symbols(graph: fx.Graph) -> dict[str, Any]:
    values = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
    values += [size for value in values if isinstance(value, torch.Tensor) for size in value.shape]
    return {name: values[place] for name, place in symbols_among(values).items()}


def _has_given_ranges() -> bool:
    """A size that the user has given a range must take any value in it."""
    from torch._guards import TracingContext
    from torch.fx.experimental.symbolic_shapes import StrictMinMaxConstraint

    tracing = TracingContext.try_get()
    return any(
        isinstance(each, StrictMinMaxConstraint)
        for context in (tracing.tensor_to_context.values() if tracing else ())
        for each in getattr(context, "constraint_sizes", None) or ()
    )


def limit_sizes(graph: fx.Graph, limits: Sequence[Mapping[str, int]]) -> None:
    """Requires all sizes to be within one of the limits, unless the user has given a range."""
    sizes = input_symbols(graph)
    if not limits or not sizes or _has_given_ranges():
        return
    # SymPy takes minutes over the same as a disjunction.
    excesses = (
        functools.reduce(torch.sym_max, (sizes[name] - most for name, most in limit.items()))
        for limit in limits
    )
    bool(functools.reduce(torch.sym_min, excesses) <= 0)  # Asking adds the guard.


def _have_one_range(a: Any, b: Any) -> bool:
    ranges = a.node.shape_env.var_to_range
    return b.node.expr in ranges and ranges.get(a.node.expr) == ranges[b.node.expr]


def equate_sizes(pairs: Iterable[Sequence[Any]]) -> None:
    """Requires each pair to stay equal, so that PyTorch has one expression for both."""
    from torch._inductor.virtualized import V

    # Nothing would check a guard on a graph that is exported.
    if V.aot_compilation is True:
        return
    for a, b in pairs:
        if not a.node.shape_env.frozen and (not _has_given_ranges() or _have_one_range(a, b)):
            bool(a == b)  # Asking adds the guard.
