"""Writes the graph on which the pass has failed, and a script that minifies it."""

import json
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._core import Json

_LAUNCHER = '''\
"""Shrinks graph.json to a repro, which goes beside it. Takes the flags of `autochunk minify`."""

import sys

from autochunk._launcher import main

FLAGS = {flags!r}

if __name__ == "__main__":
    sys.exit(main(__file__, FLAGS, sys.argv[1:]))
'''


def write(directory: str | None, graph: Json, flags: Sequence[str]) -> str:
    """Returns a sentence that says what to do next."""
    if directory is None:
        return "Set repro_dir= or AUTOCHUNK_REPRO_DIR to have the graph saved for the minifier."
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="repro-", dir=directory))
        (folder / "graph.json").write_text(json.dumps(graph), encoding="utf-8")
        launcher = folder / "minify.py"
        launcher.write_text(_LAUNCHER.format(flags=list(flags)), encoding="utf-8")
    except OSError as error:
        return f"No repro could be saved: {error}"
    return f"For a small repro, run: python {shlex.quote(str(launcher))}"
