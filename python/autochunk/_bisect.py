"""autochunk.bisect"""

import os
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import torch

from . import _core
from ._debug import _bisect_state


@dataclass(frozen=True)
class Finding:
    """The end of a search. `str` puts it in words."""

    verdict: str  # "found", "not-ours", "never-fails", "flaky" or "never-ran"
    backend: str
    subsystem: str  # Empty if no single one is to blame.
    number: int  # Which use of a counted subsystem, from 1; else 0.
    where: str  # That use's node and source line.
    runs: int
    summary: str

    def __str__(self) -> str:
        return self.summary


def _is_good(test: Callable[[], object]) -> bool:
    torch.compiler.reset()
    _bisect_state.start_counting()
    try:
        answer = test()
    except Exception:
        traceback.print_exc(limit=-3)
        return False
    return answer is None or bool(answer)


def bisect(test: Callable[[], object]) -> Finding:
    """Finds the part of autochunk that makes `test` fail, by calling it with parts turned off.

    `test` compiles and runs the program. It fails by returning False or by raising. Each call
    starts from `torch.compiler.reset()`, and so does whatever runs after the search.
    """
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, AUTOCHUNK_BISECT_LOG=os.path.join(directory, "log")),
    ):
        try:
            found = _core.ask("bisect", "start", "--json")
            while found is None:
                answer = "good" if _is_good(test) else "bad"
                found = _core.ask("bisect", answer, "--force", "--json")
        finally:
            torch.compiler.reset()
            _bisect_state.start_counting()
    return Finding(**found)
