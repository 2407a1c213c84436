"""autochunk.explain"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from . import _core
from ._backend import HOOK, BackendPass, DynamoBackend
from ._compile import make_backend
from ._front import _drop
from ._pass import pose, to_report
from ._report import ChunkingError, Report
from ._torch import _dynamo, _graphs, _inductor
from ._torch._message_tracing import putting_off_messages


class _Explained(Exception):
    """Stops Inductor once the pass has seen the graph."""


class _ExplainingPass(BackendPass):
    report: Report | None = None

    def _run(self, graph: fx.Graph) -> None:
        # Inductor shows the pass a graph's subgraphs first. Theirs are not the whole's memory.
        if any(node.meta.get("desc") for node in graph.find_nodes(op="placeholder")):
            answer = _core.chunk(*pose(graph, self._settings))
            self.report = self._amended(to_report(answer, with_curve=True))
            raise _Explained


def _stand_in(example: Any) -> Any:
    """Zeros that take no memory, for the code after a graph break to go on with."""
    if not isinstance(example, torch.Tensor):
        return _graphs.hint(example) if isinstance(example, torch.SymInt) else example
    zero = torch.zeros((), dtype=example.dtype, device=example.device)
    shape = [_stand_in(size) for size in example.shape]
    return zero.requires_grad_(example.requires_grad).expand(shape)


def _explain_graph(
    backend: DynamoBackend, module: fx.GraphModule, inputs: Sequence[Any]
) -> Report | None:
    explaining = _ExplainingPass(backend, module)
    try:
        _inductor.run_inductor(module, inputs, backend.options | {HOOK: explaining})
    except Exception:
        if explaining.report is None:
            raise
    return explaining.report


def explain(
    model: Callable[..., Any],
    /,
    *args: Any,
    memory_budget: str | int | None = None,
    num_chunks: int | None = None,
    accumulate: str | None = None,
    drop: _drop.Key | Sequence[_drop.Key] = (),
    **kwargs: Any,
) -> Report:
    """What `autochunk.compile` would do to `model(*args, **kwargs)`, without running it.

    The model is traced with fake tensors, so nothing large is allocated. If its graph breaks,
    the report is on the graph that a break pins a large value in, or else on the largest.
    """
    ours = {"memory_budget": memory_budget, "num_chunks": num_chunks, "accumulate": accumulate}
    backend = make_backend(ours, {})
    found: list[Report] = []

    def record(module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        outputs = _dynamo.example_outputs(module)
        if (report := _explain_graph(backend, module, inputs)) is not None:
            found.append(report)
        return lambda *_: [_stand_in(output) for output in outputs]

    traced = _drop.dropping(model, _drop.keys_of(drop), in_eval=True)
    with putting_off_messages():
        try:
            torch.compile(traced, backend=record, dynamic=False)(*args, **kwargs)
        except Exception:
            # After a break, the model's own code may well object to the stand-ins.
            if not found:
                raise
    if not found:
        raise ChunkingError("the call has no tensor operations that torch.compile can trace")
    return max(
        found, key=lambda r: (any(x["code"] == "graph-break" for x in r.remarks), r.peak_before)
    )
