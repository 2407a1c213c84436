"""The Dynamo backend: Inductor, with the pass after the user's own."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from . import _ddp, _settings, _step, _torch
from ._pass import ChunkingPass, with_graph_break
from ._report import Report
from ._settings import Settings
from ._torch_distributed import amend_ddp_splits

HOOK = "joint_custom_pre_pass"


class BackendPass(ChunkingPass):
    """The pass for one graph from Dynamo."""

    def __init__(self, backend: "Backend", module: fx.GraphModule) -> None:
        super().__init__(**dataclasses.asdict(backend.settings))
        given = backend.options.get(HOOK, _torch.configured_joint_pass()) or []
        given = given if isinstance(given, list | tuple) else [given]
        self._earlier = [each for each in given if not isinstance(each, ChunkingPass)]
        self._graph_break = _torch.graph_break(module)
        self._judges_graph = backend.strict_owner is None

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
        return with_graph_break(report, self._graph_break)

    def _is_content(self, report: Report) -> bool:
        return not self._judges_graph or super()._is_content(report)


@dataclass(frozen=True)
class Backend:
    """Equal backends share what Dynamo has compiled, and unequal ones never do."""

    settings: Settings
    options: dict[str, Any] = field(hash=False)  # Inductor's.
    # Set by a caller that judges `strict` over all of its graphs together.
    strict_owner: object = None

    @staticmethod
    def of(mode: str | None, options: dict[str, Any] | None, dynamic: bool | None) -> "Backend":
        """`options` may mix ours with Inductor's."""
        theirs = dict(options or {})
        settings = Settings(
            **{name: theirs.pop(name) for name in _settings.NAMES if name in theirs}
        )
        return Backend(settings, _torch.inductor_options(mode, theirs, dynamic))

    @property
    def __name__(self) -> str:
        return "autochunk"

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        if (name := _step.backend(has_dynamo=True)) in ("eager", "aot_eager"):
            return _torch.dynamo_backend(name)(module, inputs)
        with _torch.dense_tangents(module):
            options = self.options | {HOOK: BackendPass(self, module)}
            return _torch.run_inductor(module, inputs, options)


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`torch.compile(model, backend="autochunk", options={"memory_budget": "2GiB"})`"""
    return Backend.of(mode, options, dynamic=None)(module, inputs)


amend_ddp_splits(lambda b: b is backend or isinstance(b, Backend), _ddp.without_large_cuts)
