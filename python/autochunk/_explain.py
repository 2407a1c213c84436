"""autochunk.explain"""

import copy
import dataclasses
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from . import _core
from ._backend import HOOK, BackendPass, DynamoBackend
from ._compile import make_backend
from ._front import _drop
from ._front._stand_ins import StandIns
from ._pass import pose, to_report
from ._report import ChunkingError, Report
from ._torch import _dynamo, _inductor
from ._torch._message_tracing import putting_off_messages


class _Explained(Exception):
    """Stops Inductor once the pass has seen the graph."""


class _ExplainingPass(BackendPass):
    report: Report | None = None

    def _run(self, graph: fx.Graph) -> None:
        # Inductor shows the pass a graph's subgraphs first. Theirs are not the whole's memory.
        if any(node.meta.get("desc") for node in graph.find_nodes(op="placeholder")):
            encoded, flags = pose(graph, self._settings)
            answer = _core.chunk(encoded, [*flags, *self._surroundings()])
            self.report = self._amended(to_report(answer, with_curve=True))
            raise _Explained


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


def _with_doubt(report: Report) -> Report:
    message = (
        "the graph breaks, and a mask or an index that the code after the break gets depends on "
        "the model's own values. It was taken as zeros, so sizes that follow from it are wrong"
    )
    help_ = "run autochunk.compile on real inputs, and read autochunk.reports()"
    remark = {"code": "unknown-size", "severity": "remark", "message": message, "value": None}
    remarks = [remark | {"notes": [], "help": help_, "count": 1}, *report.remarks]
    text = f"{report}\n\n{textwrap.fill(f'remark: {message} [unknown-size]', 80)}\nhelp: {help_}"
    return dataclasses.replace(report, remarks=remarks, _text=text, _html="")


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
    stand_ins = StandIns()

    def record(module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        original = copy.deepcopy(module.graph)  # Inductor edits it.
        if (report := _explain_graph(backend, module, inputs)) is not None:
            found.append(report)
        return lambda *given: stand_ins.results(module, original, given)

    traced = _drop.dropping(model, _drop.keys_of(drop), in_eval=True)
    with putting_off_messages(), _dynamo.tracing_whole():
        try:
            torch.compile(traced, backend=record, dynamic=False)(*args, **kwargs)
        except Exception:
            # After a break, the model's own code may well object to the stand-ins.
            if not found:
                raise
    if not found:
        raise ChunkingError("the call has no tensor operations that torch.compile can trace")
    report = max(found, key=lambda r: (r._has_remark("graph-break"), r.peak_before))
    return _with_doubt(report) if stand_ins.has_guessed else report
