"""Tells the user when a call of autochunk.compile has not done what they called it for."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import torch

from .._report import Report
from .._settings import Settings
from .._telling import Teller
from . import _drop
from ._accounts import Excess

_WORTH_MENTIONING_BYTES = 1 << 20
_SHOW_BREAKS = "TORCH_LOGS=graph_breaks shows where the graph breaks."
_USE_DEFER = "autochunk.defer(model) saves the memory wherever the loss is computed."


def _matters(remark: dict[str, Any]) -> bool:
    if remark["code"] == "not-worth-it":
        return bool(remark["value"]["bytes"] >= _WORTH_MENTIONING_BYTES)
    return bool(remark["code"] != "nothing-large")


def _about_excess(excess: Excess) -> str:
    def mib(count: int) -> str:
        return f"{count / 2**20:.1f} MiB"

    if excess.uncompiled:
        return (
            f"this call may be over the budget of {mib(excess.budget)}. Its graphs take about "
            f"{mib(excess.peak)}, but the graph breaks, and ops that run uncompiled make "
            f"{mib(excess.uncompiled)} of values. {_SHOW_BREAKS}"
        )
    over = f"this call takes about {mib(excess.peak)}, over the budget of {mib(excess.budget)}."
    if excess.others == 0:
        return f"{over} Its inputs have outgrown its plan. A size with a given range gets only one."
    return (
        f"{over} The graph breaks, and while one of its {excess.graphs} parts runs, the others "
        f"hold {mib(excess.others)}."
    )


class Outcome:
    """Of one compiled function or module."""

    def __init__(self, settings: Settings, keys: tuple[_drop.Key, ...]) -> None:
        self.reports: list[Report] = []
        self._settings = settings
        self._keys = keys
        self._tell = Teller(settings.strict).tell
        self._judged = 0  # Of the reports.
        self._has_run = self._has_dropped = False

    def judge(self, result: Any) -> None:
        """After each call."""
        self._has_run = True
        if self._keys and not self._has_dropped and _drop.has_dropped(result, self._keys):
            self._has_dropped = True
            _hint_at_drop()
        if not self.reports or (self._judged == len(self.reports) and not self._settings.strict):
            return
        new, self._judged = self.reports[self._judged :], len(self.reports)
        if not self._settings.is_met_by(self.reports):
            self._judge_whole(self.reports)
        elif self._settings.memory_budget is None and self._drops_nothing(new):
            self._tell("nothing", self._about_drop())

    def _judge_whole(self, reports: Sequence[Report]) -> None:
        largest = max(reports, key=lambda report: report.peak_before)
        codes = {each["code"] for report in reports for each in report.remarks if _matters(each)}
        # A failure has had its own warning, and evaluation is meant to get its logits.
        is_news = bool(codes) and "failed" not in codes
        is_meant = bool(self._keys) and not torch.is_grad_enabled()
        if self._drops_nothing(reports):
            self._tell("nothing", f"compile has saved nothing: {self._about_drop()}")
        elif self._settings.strict or (is_news and not is_meant):
            self._tell("nothing", f"compile has saved nothing: {largest}")

    def _drops_nothing(self, reports: Sequence[Report]) -> bool:
        return (
            torch.is_grad_enabled()
            and bool(self._keys)
            and not self._has_dropped
            and any(report._has_remark("returned") for report in reports)
        )

    def _about_drop(self) -> str:
        return (
            f"drop={self._keys!r} applies only to calls that also return a loss, and this one "
            f"returns none, so a large output is computed whole. {_USE_DEFER}"
        )

    def tell_of_excess(self, excess: Excess, plans_again: bool) -> None:
        message = _about_excess(excess)
        if plans_again:
            message += " From the next call on, each graph holds as little as it can."
        self._tell(("budget", plans_again), message)

    def judge_uncompiled(self) -> None:
        """After a call with a budget that ran no planned graph. A failure has had its warning."""
        if not self.reports:
            self._tell(
                ("budget", False),
                "no part of this call is compiled, so it does not keep to the budget. That happens "
                f"if the graph breaks within a loop. {_SHOW_BREAKS}",
            )

    def judge_replaced_forward(self) -> None:
        """After a call of a compiled module whose `forward` has been assigned to."""
        if not self._has_run:
            self._tell(
                "nothing",
                "compile has saved nothing: a trainer or a patch has replaced `forward`, and the "
                f"new one does not call the compiled one. {_USE_DEFER}",
            )


@functools.cache
def _hint_at_drop() -> None:
    """None cannot say where it came from, so a program that dies of using one gets a last line."""
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        earlier(kind, error, traceback)
        if isinstance(error, AttributeError | TypeError) and "NoneType" in str(error):
            print(
                "autochunk: autochunk.compile(..., drop=...) has put None in the place of an "
                "output. If that is this None, leave out `drop` and use autochunk.defer(model), "
                "or pass drop_in_eval=False if only evaluation reads it.",
                file=sys.stderr,
            )

    sys.excepthook = hook
