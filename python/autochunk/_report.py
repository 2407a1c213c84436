"""What the pass did to each graph."""

import collections
import contextlib
import contextvars
import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


class ChunkingError(RuntimeError):
    """With `strict=True`: the pass failed, chunked nothing, or could not meet the budget."""


class ChunkingWarning(UserWarning):
    """The pass failed or could not meet the budget. The graph is compiled all the same."""


@dataclass(frozen=True)
class Report:
    """One graph's predicted peaks in bytes, what was chunked, and what was not and why.

    The lists are as in the JSON report. `str` gives the terminal's text, and a notebook
    shows the charts of the HTML report.
    """

    peak_before: int
    peak_after: int
    regions: list[dict[str, Any]]
    remarks: list[dict[str, Any]]
    curve: list[dict[str, Any]]
    _text: str = field(repr=False)
    _html: str = field(default="", repr=False, compare=False)
    masks: list[dict[str, Any]] = field(default_factory=list)
    recomputed: list[dict[str, Any]] = field(default_factory=list)

    def __str__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        return self._html or f"<pre>{html.escape(str(self))}</pre>"

    def _has_changes(self) -> bool:
        return bool(self.regions or self.masks or self.recomputed)

    def _has_remark(self, code: str) -> bool:
        return any(remark["code"] == code for remark in self.remarks)


# Bounded, since a long run may compile without end.
_REPORTS: collections.deque[Report] = collections.deque(maxlen=1024)
_COLLECTED: contextvars.ContextVar[list[Report] | None] = contextvars.ContextVar(
    "autochunk_reports", default=None
)


def reports() -> list[Report]:
    """The reports of the graphs compiled so far, oldest first."""
    return list(_REPORTS)


def publish(report: Report) -> None:
    _REPORTS.append(report)
    if (collected := _COLLECTED.get()) is not None:
        collected.append(report)


@contextlib.contextmanager
def collecting(into: list[Report]) -> Iterator[None]:
    """Also appends to `into` the reports that this thread publishes meanwhile."""
    token = _COLLECTED.set(into)
    try:
        yield
    finally:
        _COLLECTED.reset(token)
