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

_BINARY = Path(__file__).with_name("_bin") / "autochunk"
_TIMEOUT_SECONDS = 600


def _call(arguments: Sequence[str], text: str = "") -> str:
    try:
        done = subprocess.run(
            [_BINARY, *arguments],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ChunkingError(f"the core did not run: {error}") from error
    if done.returncode != 0:
        cause = done.stderr.strip().removeprefix("autochunk: ")
        crashed = f"the core crashed with signal {-done.returncode}. {cause}".strip()
        raise ChunkingError(crashed if done.returncode < 0 else cause)
    return done.stdout


@functools.cache
def version() -> str:
    return _call(["--version"]).split()[-1]


def chunk(graph: Json, flags: Sequence[str]) -> Json:
    """Returns the report, the new graph or None, and a program for each of its loops."""
    return json.loads(_call(["_torch_pass", "-", *flags], json.dumps(graph)))


@functools.lru_cache(maxsize=64)
def check_flags(flags: tuple[str, ...]) -> None:
    """Raises ValueError for flags that the core would refuse, whatever the graph."""
    output = {"name": "output", "op": "output", "args": [None]}
    try:
        chunk(document([output]), flags)
    except ChunkingError as error:
        if not str(error).startswith("the core "):
            raise ValueError(str(error)) from None


def document(nodes: list[Json]) -> Json:
    return {"format": "autochunk.graph", "version": 1, "nodes": nodes}


def main() -> None:
    """The `autochunk` command."""
    os.execv(_BINARY, ["autochunk", *sys.argv[1:]])
