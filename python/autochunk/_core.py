"""Calls the C++ core, a static binary. No fault in it can take the process down."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._report import ChunkingError

Json = Any

_TIMEOUT_SECONDS = 600


def binary() -> Path:
    """AUTOCHUNK_BINARY names another build, as it does for a repro's script."""
    return Path(
        os.environ.get("AUTOCHUNK_BINARY") or Path(__file__).with_name("_bin") / "autochunk"
    )


def call(arguments: Sequence[str], text: str = "") -> str:
    try:
        done = subprocess.run(
            [binary(), *arguments],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ChunkingError(f"the core did not run: {error}") from error
    # 1 with an answer is a check that has failed.
    if done.returncode != 0 and not (done.returncode == 1 and done.stdout):
        cause = done.stderr.strip().split("autochunk: ")[-1]
        crashed = f"the core crashed with signal {-done.returncode}. {cause}".strip()
        raise ChunkingError(crashed if done.returncode < 0 else cause)
    return done.stdout


@functools.cache
def version() -> str:
    return call(["--version"]).split()[-1]


def ask(*arguments: str) -> Json:
    return json.loads(call(arguments))


@functools.cache
def tolerances() -> dict[str, dict[str, float]]:
    """For "f32" and the like, what rounding may do to a "whole" result or an "element"."""
    return dict(ask("_torch_tolerances"))


def chunk(graph: Json, flags: Sequence[str]) -> Json:
    """Returns the report, the new graph or None, and a program for each of its loops."""
    return json.loads(call(["_torch_pass", "-", *flags], json.dumps(graph)))


def equal_sizes(graph: Json, flags: Sequence[str]) -> Json:
    """None, or an expression for each of some "sizes" and the "graph" that has those instead."""
    return json.loads(call(["_torch_equal_sizes", "-", *flags], json.dumps(graph)))


@functools.lru_cache(maxsize=64)
def check_flags(flags: tuple[str, ...]) -> int | None:
    """Raises ValueError for flags that the core would refuse. Returns a budget that is in bytes."""
    try:
        return int(call(["_check_flags", *flags]) or 0) or None
    except ChunkingError as error:
        if not str(error).startswith("the core "):
            raise ValueError(str(error)) from None
        return None


def document(nodes: list[Json]) -> Json:
    return {"format": "autochunk.graph", "version": 1, "nodes": nodes}


def main() -> None:
    """The `autochunk` command."""
    os.environ.setdefault("AUTOCHUNK_PYTHON", sys.executable)
    os.execv(binary(), ["autochunk", *sys.argv[1:]])
