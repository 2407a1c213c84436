"""The bisector's step, for the graphs that this process compiles."""

import sys
from collections.abc import Mapping

from .. import _core
from .._report import ChunkingError

OFF = ("eager", "aot_eager", "inductor", "off")

# How often each subsystem has been used, so that numbers run on from one graph to the next.
_USED: dict[str, int] = {}
_ANNOUNCED: set[str] = set()


def backend(has_dynamo: bool = False) -> str | None:
    """The step's backend. Normally there is no step, and this is None."""
    try:
        lines = _core.call(["_torch_step", *(["--dynamo"] if has_dynamo else [])]).splitlines()
    except ChunkingError:
        return None  # The pass meets the same error, and reports it.
    if not lines:
        return None
    if lines[1] not in _ANNOUNCED:
        _ANNOUNCED.add(lines[1])
        print(f"autochunk: bisecting, with {lines[1]}", file=sys.stderr)
    return lines[0]


def flags() -> list[str]:
    return [f"--used={name}={count}" for name, count in _USED.items()]


def count(used: Mapping[str, int]) -> None:
    _USED.update(used)


def start_counting() -> None:
    _USED.clear()
    _ANNOUNCED.clear()
