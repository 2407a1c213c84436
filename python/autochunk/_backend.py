"""The Dynamo backend: Inductor, with the pass after the user's own."""

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from . import _settings, _versions
from ._debug import _bisect_state
from ._front import _ddp
from ._pass import ChunkingPass, give_up, with_graph_break
from ._report import Report
from ._settings import Settings
from ._torch import _dynamo, _inductor, _message_tracing, _messages
from ._torch._autograd import refusing_second_derivatives
from ._torch._distributed import amend_ddp_splits

HOOK = "joint_custom_pre_pass"


class BackendPass(ChunkingPass):
    """The pass for one graph from Dynamo."""

    def __init__(self, backend: "DynamoBackend", module: fx.GraphModule) -> None:
        super().__init__(**dataclasses.asdict(backend.settings))
        given = backend.options.get(HOOK, _inductor.configured_joint_pass()) or []
        given = given if isinstance(given, list | tuple) else [given]
        self._earlier = [each for each in given if not isinstance(each, ChunkingPass)]
        self._graph_break = _dynamo.graph_break(module)
        self._judges_graph = backend.strict_owner is None
        self.has_chunked = False

    def __call__(self, graph: fx.Graph) -> None:
        for earlier in self._earlier:
            earlier(graph)
        self._run(graph)

    def _run(self, graph: fx.Graph) -> None:
        super().__call__(graph)

    def uuid(self) -> Any:
        # None turns caching off, as a pass without a uuid does when it stands alone.
        theirs = [each.uuid() if hasattr(each, "uuid") else None for each in self._earlier]
        return (super().uuid(), *theirs) if all(theirs) else None

    def _amended(self, report: Report) -> Report:
        self.has_chunked |= bool(report.regions)
        return with_graph_break(report, self._graph_break)

    def _is_content(self, report: Report) -> bool:
        return not self._judges_graph or super()._is_content(report)


@dataclass(frozen=True)
class DynamoBackend:
    """Equal backends share what Dynamo has compiled, and unequal ones never do."""

    settings: Settings
    options: dict[str, Any] = field(hash=False)  # Inductor's.
    # Set by a caller that judges `strict` over all of its graphs together.
    strict_owner: object = None

    @staticmethod
    def of(
        mode: str | None, options: dict[str, Any] | None, dynamic: bool | None
    ) -> "DynamoBackend":
        """`options` may mix ours with Inductor's."""
        theirs = dict(options or {})
        settings = Settings(
            **{name: theirs.pop(name) for name in _settings.NAMES if name in theirs}
        )
        _versions.warn_if_untested()
        with _versions.tolerating("`options` go to Inductor unchecked, and `mode` is ignored"):
            theirs = _inductor.inductor_options(mode, theirs, dynamic)
        return DynamoBackend(settings, theirs)

    @property
    def __name__(self) -> str:
        return "autochunk"

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        messages = _message_tracing.due_on_failure(module)
        return _messages.sent_on_failure(self._compile(module, inputs), messages)

    def _compile(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        if (name := _bisect_state.backend(has_dynamo=True)) in ("eager", "aot_eager"):
            return _dynamo.dynamo_backend(name)(module, inputs)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(_inductor.dense_tangents(module))
                chunking, cause = BackendPass(self, module), None
                if not _inductor.runs_joint_passes(self.options):
                    cause = "Inductor's option use_joint_graph_passes is off"
            except _versions.MOVED as error:
                cause = _versions.describe(error)
            if cause is not None:
                give_up(cause, self.settings)
                return _inductor.run_inductor(module, inputs, self.options)
            run = _inductor.run_inductor(module, inputs, self.options | {HOOK: chunking})
        return refusing_second_derivatives(run, inputs) if chunking.has_chunked else run

    def reset(self) -> None:
        with contextlib.suppress(*_versions.MOVED):
            _inductor.reset_inductor(self.options)


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`torch.compile(model, backend="autochunk", options={"memory_budget": "2GiB"})`"""
    return DynamoBackend.of(mode, options, dynamic=None)(module, inputs)


with _versions.tolerating("DistributedDataParallel may part a large value from its users"):
    amend_ddp_splits(
        lambda b: b is backend or isinstance(b, DynamoBackend), _ddp.without_large_cuts
    )
