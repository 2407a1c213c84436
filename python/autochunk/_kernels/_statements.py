"""Translates the ops of a tile's graphs into Triton statements."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch

from .._bridge import _decode
from .._bridge._encode import DTYPES
from .._core import Json
from ._op import COLUMNS, ROWS, TilesOp

# The ops that kernels take from CUDA's library, with their names there.
LIBDEVICE = {"round": "rint"} | {
    name: name
    for name in (
        *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "erfc"),
        *("expm1", "hypot", "log1p", "pow", "sin", "sinh", "tan"),
    )
}
_POINTWISE = {
    "abs": "tl.abs({0})",
    "add": "{0} + {1}",
    "ceil": "tl.ceil({0})",
    "div": "{0} / {1}",
    "eq": "{0} == {1}",
    "erf": "tl.erf({0})",
    "exp": f"tl.exp2({{0}} * {math.log2(math.e)})",
    "exp2": "tl.exp2({0})",
    "floor": "tl.floor({0})",
    "le": "{0} <= {1}",
    "log": "tl.log({0})",
    "log2": "tl.log2({0})",
    "logical_and": "{0} & {1}",
    "logical_not": "~{0}",
    "logical_or": "{0} | {1}",
    "lt": "{0} < {1}",
    "maximum": "tl.maximum({0}, {1}, tl.PropagateNan.ALL)",
    "minimum": "tl.minimum({0}, {1}, tl.PropagateNan.ALL)",
    "mul": "{0} * {1}",
    "ne": "{0} != {1}",
    "neg": "-{0}",
    "remainder": "({0} % {1} + {1}) % {1}",
    "rsqrt": "tl.rsqrt({0})",
    "sqrt": "lib.sqrt({0})",
    "sub": "{0} - {1}",
    "tanh": "lib.tanh({0})",
    "where": "tl.where({0}, {1}, {2})",
}
# With what stands in for the columns beyond the last.
_REDUCTIONS = {
    "amax": ("lib.maxima", -math.inf),
    "amin": ("tl.min", 2**31 - 1),
    "sum": ("tl.sum", 0),
}


def type_name(dtype: torch.dtype) -> str:
    return "tl.int1" if dtype == torch.bool else str(dtype).replace("torch", "tl")


def literal(number: float) -> str:
    return repr(number) if math.isfinite(number) else f"float('{number}')"


@dataclass(frozen=True)
class Value:
    """In Triton, it has only those of its dims that are not "one"."""

    text: str
    dims: tuple[str, str]
    dtype: torch.dtype
    # Whether it is computed for each tile, rather than once for its rows.
    varies: bool = False
    # What it was in half precision, for a product to take instead.
    narrow: "Value | None" = None
    number: float | None = None
    # The operand whose matrix it is, which is loaded only as a product needs it.
    matrix: int | None = None


class Statements:
    """Those for a tile go to `lines`, and those that its rows need once to `before`.

    `products` come between the two. They may make several tiles, as the pieces of a wider one.
    """

    def __init__(
        self,
        op: TilesOp,
        prefix: str,
        is_edge: bool,
        is_transposed: bool,
        multiply: Callable[["Statements", Value, Value], str],
    ) -> None:
        self._op, self._prefix, self._multiply = op, prefix, multiply
        self.is_edge = is_edge  # Whether the tile may reach beyond the last column.
        self._is_transposed = is_transposed  # Whether Triton has a tile as [columns, rows].
        self.before: list[str] = []
        self.products: list[str] = []
        self.lines: list[str] = []
        self._known: dict[str, str] = {}

    def assign(self, expression: str, varies: bool = True) -> str:
        if expression not in self._known:
            name = self._known[expression] = f"{self._prefix}{len(self._known)}"
            (self.lines if varies else self.before).append(f"{name} = {expression}")
        return self._known[expression]

    def translate(self, graph: Json, inputs: Mapping[str, Value]) -> list[Value]:
        values = dict(inputs)
        for node in graph["nodes"]:
            if node["op"] == "call_function":
                names = _decode.names_read(
                    node["args"][:1] if _is(node, "expand") else node["args"]
                )
                values[node["name"]] = self._call(node, [values[name] for name in names])
        return [values[name] for name in _decode.names_read(graph["nodes"][-1]["args"])]

    def _call(self, node: Json, of: list[Value]) -> Value:
        name, dtype = node["target"].split(".")[1], DTYPES[node["type"]["dtype"]]
        dims, varies = self._op.dims(node["type"]), any(value.varies for value in of)

        def result(expression: str) -> Value:
            return Value(self.assign(expression, varies), dims, dtype, varies)

        if name == "full":
            number = _decode.argument(node["args"][1], {})
            constant = result(f"tl.full((), {literal(number)}, {type_name(dtype)})")
            return replace(constant, number=number)
        if name == "permute" or (name == "convert_element_type" and of[0].matrix is not None):
            return of[0]
        if name == "convert_element_type":
            return replace(
                result(_converted(of[0], dtype)),
                narrow=of[0] if of[0].dtype in (torch.float16, torch.bfloat16) else None,
            )
        varies |= name in ("expand", "mm")
        if name == "expand":
            shape = "COLUMNS, ROWS" if self._is_transposed else "ROWS, COLUMNS"
            return result(f"tl.broadcast_to({self._spread(of[0], dims)}, ({shape}))")
        if name == "mm":
            return result(self._product(of[0], of[1], dims))
        if name in _REDUCTIONS:
            return result(self._reduction(name, of[0].text))
        if name == "div" and of[1].number is not None and 1e-30 < abs(of[1].number) < 1e30:
            # As in PyTorch's own kernels.
            return result(f"{of[0].text} * {1 / of[1].number!r}")
        operands = [self._spread(value, dims) for value in of]
        if name in LIBDEVICE:
            return result(f"lib.{name}({', '.join(operands)})")
        return result(_POINTWISE[name].format(*operands))

    def _along(self, axis: str) -> str:
        """The index that makes a vector along this axis fit a tile."""
        return "[:, None]" if (axis == ROWS) != self._is_transposed else "[None, :]"

    def _spread(self, value: Value, dims: tuple[str, str]) -> str:
        """For an op whose result has these dims."""
        if "one" in dims or value.dims.count("one") != 1:
            return value.text
        return value.text + self._along(COLUMNS if value.dims[0] == "one" else ROWS)

    def _reduction(self, name: str, tile: str) -> str:
        function, identity = _REDUCTIONS[name]
        return f"{function}({self._within(tile, identity)}, {0 if self._is_transposed else 1})"

    def _within(self, tile: str, otherwise: float) -> str:
        if not self.is_edge:
            return tile
        return self.assign(
            f"tl.where(is_column{self._along(COLUMNS)}, {tile}, {literal(otherwise)})"
        )

    def _product(self, a: Value, b: Value, dims: tuple[str, str]) -> str:
        if dims == (ROWS, COLUMNS):
            if b.matrix is None:
                return f"{a.text}{self._along(ROWS)} * {b.text}{self._along(COLUMNS)}"
            return self._multiply(self, a, b)
        if b.matrix is None:
            return self._reduction("sum", self.assign(f"{a.text} * {b.text}{self._along(COLUMNS)}"))
        tile = a.narrow if a.narrow is not None and a.narrow.dtype == b.dtype else a
        return self._multiply(self, replace(tile, text=self._within(tile.text, 0)), b)


def _is(node: Json, name: str) -> bool:
    return bool(node["target"].split(".")[1] == name)


def _converted(value: Value, dtype: torch.dtype) -> str:
    if dtype == torch.bool:
        return f"{value.text} != 0"
    if dtype == torch.bfloat16:
        return f"lib.to_bfloat16({value.text})"
    return f"{value.text}.to({type_name(dtype)})"
