"""Has Dynamo trace a function again, where the graph that it gave could not be chunked.

Dynamo ends a graph at `logits[mask]`, unless it is told to trace sizes that depend on data. It also
makes a size a variable once it has seen two values, and some layers then have no windows. To tell
it otherwise does not suit every program, so that is done only where a large value is at stake.
"""

from collections.abc import Callable
from typing import Any

from torch import fx

from .. import _versions
from .._report import ChunkingError, Report
from .._torch import _attempts, _dynamo, _graphs
from .._torch._attempts import Attempt
from . import _accounts
from ._large import large_values


def _attempt() -> Attempt | None:
    """Only `autochunk.compile` sets Dynamo's options back if tracing fails."""
    with _versions.tolerating("a function is not traced again for a graph that can be chunked"):
        return None if _accounts.current() is None else Attempt()
    return None


def _returns_large_value(graph: fx.Graph) -> bool:
    return not set(graph.output_node().all_input_nodes).isdisjoint(large_values(graph))


def compiled(module: fx.GraphModule, compile_graph: Callable[[], Any]) -> Any:
    if (attempt := _attempt()) is None:
        return compile_graph()
    attempt.end_tracing()
    if (
        attempt.is_new_to(_attempts.THROUGH_MASKS)
        and _dynamo.breaks_at_size(module)
        and _returns_large_value(module.graph)
    ):
        attempt.start_again(_attempts.THROUGH_MASKS)
    try:
        return compile_graph()
    except Exception as error:
        if _attempts.is_restart(error):
            attempt.resume_tracing()
        elif attempt.has(_attempts.THROUGH_MASKS) and not isinstance(error, ChunkingError):
            attempt.start_again(_attempts.THROUGH_MASKS, is_on=False)
        raise


def heed(report: Report, graph: fx.Graph) -> None:
    """Does not return if the pass calls for another attempt."""
    if (attempt := _attempt()) is None:
        return
    if attempt.has(_attempts.THROUGH_MASKS) and (
        not report.regions or _graphs.has_merged_counts(graph)
    ):
        attempt.start_again(_attempts.THROUGH_MASKS, is_on=False)
    if attempt.is_new_to(_attempts.FIXED_SIZES) and report._has_remark("dynamic-size"):
        if (call := _accounts.current()) is not None:
            call.graphs_with_limits += 1
        attempt.start_again(_attempts.FIXED_SIZES)
