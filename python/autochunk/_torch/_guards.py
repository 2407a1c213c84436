"""Conditions on a graph's symbolic sizes. A call that breaks one is compiled anew."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from ._graphs import symbols_among


def input_symbols(graph: fx.Graph) -> dict[str, Any]:
    values = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
    values += [size for value in values if isinstance(value, torch.Tensor) for size in value.shape]
    return {name: values[place] for name, place in symbols_among(values).items()}


def _with_given_ranges(shape_env: Any) -> set[Any]:
    """The expressions of the sizes that must take any value in a range that the user has given."""
    from torch.fx.experimental.symbolic_shapes import StrictMinMaxConstraint

    return {
        dim.node.expr
        for each in shape_env.tracked_fakes or ()
        for dim, given in zip(
            getattr(each.fake, "shape", ()),
            getattr(each.symbolic_context, "constraint_sizes", None) or (),
            strict=False,
        )
        if isinstance(given, StrictMinMaxConstraint) and isinstance(dim, torch.SymInt)
    }


def limit_sizes(graph: fx.Graph, limits: Sequence[Mapping[str, int]]) -> None:
    """Requires all sizes to be within one of the limits, unless the user has given a range."""
    sizes = input_symbols(graph)
    if not limits or not sizes or _with_given_ranges(next(iter(sizes.values())).node.shape_env):
        return
    # SymPy takes minutes over the same as a disjunction.
    excesses = (
        functools.reduce(torch.sym_max, (sizes[name] - most for name, most in limit.items()))
        for limit in limits
    )
    bool(functools.reduce(torch.sym_min, excesses) <= 0)  # Asking adds the guard.


def _keeps_ranges(a: Any, b: Any, given: set[Any]) -> bool:
    """PyTorch takes for two merged symbols what their ranges have in common."""
    known = a.node.shape_env.var_to_range
    ours, theirs = a.node.expr, b.node.expr
    if not (ours.is_Symbol and theirs.is_Symbol):
        return given.isdisjoint(ours.free_symbols | theirs.free_symbols)
    return all(
        known[x] & known[y] == known[x] for x, y in [(ours, theirs), (theirs, ours)] if x in given
    )


def equate_sizes(pairs: Sequence[Sequence[Any]]) -> bool:
    """Requires each pair to stay equal, or else none: from some, PyTorch may derive the others."""
    from torch._inductor.virtualized import V

    shape_env = pairs[0][0].node.shape_env
    # Nothing would check a guard on a graph that is exported.
    if V.aot_compilation is True or shape_env.frozen:
        return False
    given = _with_given_ranges(shape_env)
    # Asking adds the guards.
    return all(_keeps_ranges(a, b, given) for a, b in pairs) and all(a == b for a, b in pairs)
