"""A tiles op, as the core wrote it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._bridge import _decode
from .._bridge._encode import DTYPES
from .._core import Json

TILES = "autochunk.tiles.default"
ROWS, COLUMNS = "rows", "columns"
# Triton compiles a kernel for whether each address and each integer is a multiple of this.
ALIGNMENT = 16
# CUDA's versions take hundreds of instructions, which are repeated for each element of a thread.
_LONG_FUNCTIONS = ("aten.cos.", "aten.pow.", "aten.sin.", "aten.tan.")


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: torch.dtype
    # For each dim of its matrices: the axis that it runs along, or else "one" or "depth".
    dims: tuple[str, str]
    repeats: bool
    is_positions: bool


class TilesOp:
    """It is called with the operands and then the bounds, and with the operands' repeats."""

    def __init__(self, call: Json, body: Json, combine: Json) -> None:
        self.body, self.combine = body, combine
        rows, columns, *inputs = _decode.inputs(body)
        self._axes = {rows["type"]["size"]: ROWS, columns["type"]["size"]: COLUMNS, 1: "one"}
        self.operands = [
            Operand(
                node["name"],
                DTYPES[node["type"]["dtype"]],
                self.dims(node["type"]),
                call["repeats"][index],
                index in call["positions"],
            )
            for index, node in enumerate(inputs)
        ]
        self.identities: list[float] = _decode.argument(call["identities"], {})
        self.updates: bool = call["updates"]
        self.has_bounds: bool = call["has_bounds"]
        self.results = _decode.names_read(body["nodes"][-1]["args"])
        self.stores = len(self.results) > len(self.identities)
        self.types = _decode.types(body)
        # Then a thread can take whole rows, and reduce them without the other threads.
        self.has_only_vectors = not self.stores and all("one" in x.dims for x in self.operands)
        targets = [
            node["target"]
            for node in body["nodes"]
            if node["op"] == "call_function" and self.dims(node["type"]) == (ROWS, COLUMNS)
        ]
        self.operations = len(targets)
        # What it computes, on whichever device.
        self.outline = [self.operands, [(x.get("target"), x.get("args")) for x in body["nodes"]]]
        self.has_long_functions = any(each.startswith(_LONG_FUNCTIONS) for each in targets)

    @staticmethod
    def describe(node: Json) -> Json:
        """What it takes of the node, besides its two graphs."""
        keywords = {key: node["kwargs"][key] for key in ("identities", "positions", "updates")}
        repeats = [each is not None for each in node["kwargs"]["repeats"]]
        return keywords | {"repeats": repeats, "has_bounds": bool(node["args"][3])}

    def dims(self, type_: Json) -> tuple[str, str]:
        first, second = (self._axes.get(size, "depth") for size in type_["shape"] or [1, 1])
        return first, second

    def frame(self, tensors: Sequence[Tensor]) -> tuple[Any, Any, Any]:
        """The batch, the rows and the columns."""
        sizes: dict[str, Any] = {"batch": 1}
        for operand, tensor in zip(self.operands, tensors, strict=False):
            sizes |= zip(operand.dims, tensor.shape[1:], strict=True)
            if not operand.repeats and tensor.size(0) != 1:
                sizes["batch"] = tensor.size(0)
        return sizes["batch"], sizes[ROWS], sizes[COLUMNS]

    def symbols(self, tensors: Sequence[Tensor]) -> dict[Any, Any]:
        """The value of each size in the operands' types, for a tile that has all of the frame."""
        sizes: dict[Any, Any] = {1: 1}
        for operand, tensor in zip(self.operands, tensors, strict=False):
            sizes |= zip(self.types[operand.name]["shape"], tensor.shape[1:], strict=True)
        return sizes

    def layouts(self, tensors: Sequence[Tensor]) -> list[tuple[tuple[Any, ...], torch.dtype]]:
        """The shape and the dtype of each result."""
        batch, sizes = self.frame(tensors)[0], self.symbols(tensors)
        return [
            ((batch, *(sizes[size] for size in type_["shape"])), DTYPES[type_["dtype"]])
            for type_ in (self.types[name] for name in self.results)
        ]

    def summary_bytes(self, tensors: Sequence[Tensor]) -> int:
        layouts = self.layouts(tensors)[self.stores :]
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in layouts)
