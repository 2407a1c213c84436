"""The Inductor pass."""

import dataclasses
import functools
import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import fx

from . import _apply, _core, _encode, _torch
from ._core import Json
from ._report import ChunkingError, ChunkingWarning, Report, publish


@dataclass(frozen=True)
class Settings:
    memory_budget: str | int | None = None
    num_chunks: int | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        _core.check_flags(self.flags())

    def flags(self) -> tuple[str, ...]:
        given = {"--memory-budget": self.memory_budget, "--num-chunks": self.num_chunks}
        return tuple(f"{flag}={value}" for flag, value in given.items() if value is not None)

    def is_met_by(self, reports: Sequence[Report]) -> bool:
        """Whether `strict` is content. A graph within its budget needs no chunking."""
        return self.memory_budget is not None or any(report.regions for report in reports)


def to_report(answer: Json, with_curve: bool = False) -> Report:
    keys = [field.name for field in dataclasses.fields(Report) if field.name != "_text"]
    text = answer["text_with_curve" if with_curve else "text"]
    return Report(**{key: answer["report"][key] for key in keys}, _text=text)


def with_graph_break(report: Report, graph_break: tuple[str, Any] | None) -> Report:
    """Names the break, if it is why a large value leaves the graph."""
    pinned = next((remark for remark in report.remarks if remark["code"] == "returned"), None)
    if graph_break is None or pinned is None:
        return report
    cause, frame = graph_break
    location = frame and {"file": frame.filename, "line": frame.lineno, "code": frame.line}
    message = f"is an output only because the graph breaks before it is used: {cause}"
    help_ = "remove the break, or move it before the large value or after the loss"
    notes = [{"message": "the graph breaks here", "location": location}]
    remark = pinned | {"code": "graph-break", "message": message, "notes": notes, "help": help_}
    place = f"{frame.filename}:{frame.lineno}: " if frame else ""
    text = f"{report}\n\n{place}remark: `{pinned['value']['name']}` {message} [graph-break]"
    remarks = [remark, *report.remarks]
    return dataclasses.replace(report, remarks=remarks, _text=f"{text}\nhelp: {help_}")


def ask_core(graph: fx.Graph, settings: Settings) -> Json:
    _torch.fuse_plain_attention(graph)
    hints = [f"--size={name}={size}" for name, size in _encode.size_hints(graph).items()]
    return _core.chunk(_encode.encode(graph), [*settings.flags(), *hints])


@functools.cache
def _fingerprint() -> str:
    """Of this package and its core, since a build from git changes under one version."""
    files = sorted(Path(__file__).parent.glob("*.py")) + sorted(
        Path(__file__).parent.glob("_bin/*")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


class ChunkingPass(_torch.CustomGraphPass):
    """For `torch.compile(model, options={"joint_custom_pre_pass": ChunkingPass()})`.

    The arguments are as for `autochunk.compile`, but `strict` holds for each graph by itself.
    """

    def __init__(
        self,
        *,
        memory_budget: str | int | None = None,
        num_chunks: int | None = None,
        strict: bool = False,
    ) -> None:
        self._settings = Settings(memory_budget, num_chunks, strict)

    def __call__(self, graph: fx.Graph) -> None:
        try:
            answer = ask_core(graph, self._settings)
            if answer["graph"] is not None:
                _apply.apply(graph, answer)
        except Exception as error:
            cause = str(error) if isinstance(error, ChunkingError) else repr(error)
            if self._settings.strict:
                raise ChunkingError(f"autochunk failed: {cause}") from error
            remark: Json = {
                "code": "failed",
                "severity": "warning",
                "message": cause,
                "value": None,
            }
            remark |= {"notes": [], "help": ""}
            report = Report(0, 0, [], [remark], [], f"the graph is compiled unchunked: {cause}")
        else:
            report = self._amended(to_report(answer))
        publish(report)
        has_warning = any(remark["severity"] == "warning" for remark in report.remarks)
        if self._settings.strict and (has_warning or not self._is_content(report)):
            raise ChunkingError(f"autochunk, with strict=True: {report}")
        if has_warning:
            warnings.warn(f"autochunk: {report}", ChunkingWarning, stacklevel=2)

    def uuid(self) -> Any:
        _torch.bypass_autograd_cache()
        return f"{_fingerprint()} {self._settings}"

    def _amended(self, report: Report) -> Report:
        return report

    def _is_content(self, report: Report) -> bool:
        return self._settings.is_met_by([report])
