"""The Inductor pass."""

import dataclasses
import functools
import hashlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import fx

from . import _core, _rules, _versions
from ._bridge import _encode, _sizes
from ._core import Json
from ._debug import _bisect_state, _repro
from ._front import _apply
from ._kernels import _availability
from ._report import ChunkingError, ChunkingWarning, Report, publish
from ._settings import Settings
from ._torch import _devices, _guards, _inductor


def to_report(answer: Json, with_curve: bool = False) -> Report:
    keys = [field.name for field in dataclasses.fields(Report) if not field.name.startswith("_")]
    text = answer["text_with_curve" if with_curve else "text"]
    return Report(**{key: answer["report"][key] for key in keys}, _text=text, _html=answer["html"])


def _size_flags(hints: Mapping[str, int]) -> list[str]:
    return [f"--size={name}={size}" for name, size in hints.items()]


def _is_guarded(graph: fx.Graph, equal: Mapping[str, str]) -> bool:
    symbols = _guards.input_symbols(graph)
    with _versions.tolerating("sizes that vary may keep a value from being chunked"):
        return _guards.equate_sizes([_sizes.evaluate([*pair], symbols) for pair in equal.items()])
    return False


def _with_equal_sizes(graph: fx.Graph) -> tuple[Json, dict[str, int]]:
    """The graph and its symbols' values, with one size for logits and their labels.

    Given a guard, PyTorch mostly replaces a symbol itself. The second round is for the others.
    """
    for _ in range(2):
        encoded, hints = _encode.encode(graph), _encode.size_hints(graph)
        flags = [*_size_flags(hints), *_rules.flags()]
        equal: Json = _core.equal_sizes(encoded, flags) if len(hints) > 1 else None
        if not equal or not _is_guarded(graph, equal["sizes"]):
            return encoded, hints
    return equal["graph"], {name: hints[name] for name in hints if name not in equal["sizes"]}


def pose(graph: fx.Graph, settings: Settings) -> tuple[Json, list[str]]:
    """The graph and the flags for the core."""
    _inductor.fuse_plain_attention(graph)
    encoded, hints = _with_equal_sizes(graph)
    device = ",".join(f"{name}={value}" for name, value in _devices.properties(graph).items())
    flags = [f"--device-profile={device}", *settings.flags(), *_rules.flags(), *_size_flags(hints)]
    return encoded, flags + (_availability.flags(graph) if settings.kernels else [])


def give_up(cause: str, settings: Settings) -> None:
    """Says that a graph is compiled unchunked."""
    if settings.strict:
        raise ChunkingError(f"autochunk failed: {cause}")
    remark: Json = {"code": "failed", "severity": "warning", "message": cause, "value": None}
    remark |= {"notes": [], "help": "", "count": 1}
    report = Report(0, 0, [], [remark], [], f"the graph is compiled unchunked: {cause}")
    publish(report)
    warnings.warn(f"autochunk: {report}", ChunkingWarning, stacklevel=3)


@functools.cache
def _fingerprint() -> str:
    """Of this package and its core, since a build from git changes under one version."""
    files = [*sorted(Path(__file__).parent.rglob("*.py")), _core.binary()]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


class ChunkingPass(_inductor.CustomGraphPass):
    """For `torch.compile(model, options={"joint_custom_pre_pass": ChunkingPass()})`.

    The arguments are as for `autochunk.compile`, but `strict` holds for each graph by itself.
    """

    _bill: Json = None  # Under a budget, what the last graph takes.

    def __init__(
        self,
        *,
        memory_budget: str | int | None = None,
        num_chunks: int | None = None,
        accumulate: str | None = None,
        strict: bool = False,
        verify: bool = False,
        repro_dir: str | os.PathLike[str] | None = None,
        kernels: bool = True,
    ) -> None:
        _versions.warn_if_untested()
        self._settings = Settings(
            memory_budget, num_chunks, accumulate, strict, verify, repro_dir, kernels
        )

    def __call__(self, graph: fx.Graph) -> None:
        if (backend := _bisect_state.backend()) in _bisect_state.OFF:
            return
        try:
            report = self._amended(self._chunk(graph))
        except ChunkingError as error:
            give_up(str(error), self._settings)
            return
        # With parts of the pass off, that less is chunked is no news.
        if backend is not None:
            return
        publish(report)
        has_warning = any(remark["severity"] == "warning" for remark in report.remarks)
        if self._settings.strict and (has_warning or not self._is_content(report)):
            raise ChunkingError(f"autochunk, with strict=True: {report}")
        if has_warning:
            warning = "\n\n".join(str(report).split("\n\n")[:2])
            rest = "autochunk.reports()[-1] says what was done, and why not more."
            warnings.warn(f"autochunk: {warning}\n{rest}", ChunkingWarning, stacklevel=2)

    def _chunk(self, graph: fx.Graph) -> Report:
        """Raises nothing but ChunkingError."""
        encoded, directory = None, self._settings.repro_directory()
        try:
            _inductor.check_pass_interface()
            encoded, flags = pose(graph, self._settings)
            extra = [*_bisect_state.flags(), *(["--verify"] if self._settings.verify else [])]
            answer = self._ask(encoded, [*flags, *extra, *self._surroundings()])
            _bisect_state.count(answer["used"])
            if answer["graph"] is not None:
                _apply.apply(graph, answer, {"directory": directory, "flags": flags})
            if bill := answer.get("bill"):
                self._bill = bill | {"sizes": _encode.size_hints(graph)}
                with _versions.tolerating("a plan is not made again for larger inputs"):
                    _guards.limit_sizes(graph, bill["limits"])
        except Exception as error:
            cause = str(error) if isinstance(error, ChunkingError) else repr(error)
            if encoded is not None:
                cause += f"\n{_repro.write(directory, encoded, flags)}"
            raise ChunkingError(cause) from error
        return to_report(answer)

    def uuid(self) -> Any:
        with _versions.tolerating("a graph from the cache may have no report"):
            _inductor.bypass_autograd_cache()
        with _versions.tolerating("Inductor's cache is not used"):
            return (
                f"{_fingerprint()} {self._settings} {_rules.flags()} {_inductor.donated_buffers()} "
                f"{_availability.state()}"
            )
        return None

    def _surroundings(self) -> list[str]:
        """Flags that say how the graph is run."""
        return ["--no-surveys"] if _inductor.runs_without_python() else []

    def _ask(self, graph: Json, flags: list[str]) -> Json:
        return _core.chunk(graph, flags)

    def _amended(self, report: Report) -> Report:
        return report

    def _is_content(self, report: Report) -> bool:
        return self._settings.is_met_by([report])
