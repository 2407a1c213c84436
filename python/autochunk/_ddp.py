"""Keeps DistributedDataParallel from parting a large value from its users.

Under DDP, Dynamo splits a graph wherever a bucket of gradients fills up, which may be between two
heads, or within a head that has adapters. What crosses such a split has to exist whole.
"""

import statistics
from collections.abc import Callable

from torch import fx

from . import _torch

# A value is large if it has this many times the elements of the graph's median one.
_LARGE = 4


def without_large_cuts(graph: fx.Graph, part_of: Callable[[fx.Node], int]) -> dict[fx.Node, int]:
    """The parts, which are numbered in order, with those that a large value connects as one."""
    calls = [node for node in graph.nodes if node.op.startswith("call")]
    sizes = {node: _torch.example_numel(node) for node in calls}
    typical = statistics.median([size for size in sizes.values() if size > 1] or [1])
    # Only the largest count, since a smaller one may cross every split, as a mask does.
    least = max(_LARGE * typical, max(sizes.values()) / _LARGE)
    joined: set[int] = set()  # The parts that become one with the one before.
    for node in calls:
        if sizes[node] >= least:
            last = max((part_of(user) for user in node.users if user in sizes), default=0)
            joined.update(range(part_of(node) + 1, last + 1))
    parts = {node: part_of(node) for node in graph.nodes if node.op not in ("placeholder", "output")}
    return {node: part - sum(each <= part for each in joined) for node, part in parts.items()}
