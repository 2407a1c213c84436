"""The op that stands for a region's first loop under `verify=True`.

It also takes the region's inputs, and the first time that it runs, it checks the whole region on
them. Tangents, and whatever else does not exist yet, are made up.
"""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .._bridge import _decode
from .._core import Json
from .._loops import _description, _loop
from .._report import ChunkingError, ChunkingWarning
from .._torch._top_level import without_autocast
from . import _repro, _verify


def arguments(
    loop: Sequence[Any], check: Json, at_hand: Mapping[str, fx.Node], repro: Json
) -> tuple[Any, ...]:
    """`loop` are the plain op's arguments, and `repro` those of `_repro.write` but the graph."""
    inputs = [node for node in _decode.inputs(check["before"]) if node["name"] in at_hand]
    tensors = [node["name"] for node in inputs if "size" not in node["type"]]
    sizes = [node["name"] for node in inputs if "size" in node["type"]]
    text = _description.pack({"check": check, "names": tensors + sizes, "repro": repro})
    return *loop, text, [at_hand[name] for name in tensors], [at_hand[name] for name in sizes]


@functools.cache
def _pending(text: str) -> list[Json]:
    """Emptied once the check has passed."""
    return [_description.unpack(text)]


def _check(task: Json, values: Sequence[Any]) -> None:
    check, given = task["check"], dict(zip(task["names"], values, strict=True))
    sizes: dict[str, int] = {}
    for node in _decode.inputs(check["before"]):
        if (value := given.get(node["name"])) is not None:
            declared = node["type"].get("shape", [node["type"].get("size")])
            actual = value.shape if isinstance(value, Tensor) else [value]
            sizes |= dict(zip(declared, actual, strict=True))
    try:
        fault = _verify.find_fault(check, given, sizes)
    except _verify.Unverifiable as error:
        warnings.warn(f"autochunk: {error}", ChunkingWarning, stacklevel=2)
        return
    if fault is not None:
        advice = _repro.write(graph=check["before"], **task["repro"])
        raise ChunkingError(f"autochunk, with verify=True: {fault}\n{advice}")


def _run(
    description: str,
    tensors: list[Tensor],
    sizes: list[int],
    task: str,
    region_tensors: list[Tensor],
    region_sizes: list[int],
) -> Any:
    pending = _pending(task)
    for each in pending:
        with torch.no_grad(), without_autocast(), _description.settings_of(description):
            _check(each, [*region_tensors, *region_sizes])
    pending.clear()
    return _loop.OP(description, tensors, sizes)


def _fake(description: str, tensors: list[Tensor], sizes: list[Any], *_: object) -> Any:
    return _loop.OP(description, tensors, sizes)


torch.library.define(
    "autochunk::check_and_run_loop",
    "(str description, Tensor[] tensors, SymInt[] sizes,"
    " str task, Tensor[] region_tensors, SymInt[] region_sizes) -> Tensor[]",
    tags=[torch.Tag.flexible_layout],
)
torch.library.impl("autochunk::check_and_run_loop", "default", _run)
torch.library.register_fake("autochunk::check_and_run_loop", _fake)
OP = torch.ops.autochunk.check_and_run_loop.default
