"""Cuts the peak memory of PyTorch programs by computing their largest tensors in chunks."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._bisect import Finding, bisect
    from ._compile import compile
    from ._defer import defer, materialize, undefer
    from ._explain import explain
    from ._opcheck._run import OpCheckError, opcheck
    from ._opcheck._suite import generate_opcheck_tests
    from ._pass import ChunkingPass
    from ._report import ChunkingError, ChunkingWarning, Report, reports
    from ._rules import register_rule

    __version__: str

__all__ = [
    "ChunkingError",
    "ChunkingPass",
    "ChunkingWarning",
    "Finding",
    "OpCheckError",
    "Report",
    "bisect",
    "compile",
    "defer",
    "explain",
    "generate_opcheck_tests",
    "materialize",
    "opcheck",
    "register_rule",
    "reports",
    "undefer",
]

_HOMES = {
    "compile": "._compile",
    "defer": "._defer",
    "undefer": "._defer",
    "materialize": "._defer",
    "explain": "._explain",
    "OpCheckError": "._opcheck._run",
    "opcheck": "._opcheck._run",
    "register_rule": "._rules",
    "generate_opcheck_tests": "._opcheck._suite",
    "ChunkingPass": "._pass",
    "Finding": "._bisect",
    "bisect": "._bisect",
}


def __getattr__(name: str) -> object:
    # On first use, so that the `autochunk` command starts without importing PyTorch.
    if name == "__version__":
        return importlib.import_module("._core", __name__).version()
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(_HOMES.get(name, "._report"), __name__), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
