"""The Triton source of a tiles op.

`tiles` has a program for each tile of rows and each part of the columns. It goes along its part,
and writes one summary for each row. If there are several parts, `merge` combines theirs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch

from .._bridge import _decode
from .._bridge._encode import DTYPES
from . import _products
from ._op import COLUMNS, ROWS, Operand, TilesOp
from ._products import padded
from ._statements import Statements, Value, literal, type_name

# A product up to this deep keeps its rows' matrix on the chip.
MOST_HELD_DEPTH = 128
# Of those that `merge` takes at a time.
MERGED_ROWS = 64
# In elements of two bytes. chunker/cost/tile_costs.cc counts on this.
_LONGEST_SWIZZLE = 64


@dataclass(frozen=True)
class TileShape:
    rows: int
    columns: int
    depth: int  # Of a step of a deeper product.
    warps: int
    stages: int
    # The ops after a deeper product take its tile in this many pieces, which needs fewer registers.
    pieces: int = 1


@dataclass(frozen=True)
class Variant:
    """What the source depends on, besides the op."""

    tile: TileShape
    depths: tuple[int, ...]  # The last size of each operand that is a matrix, and else 0.
    widths: tuple[int, ...]  # Of each summary.
    # The operands that come as tensor descriptors, and None for the stored result.
    described: frozenset[int | None]
    # The operands and dims whose strides are compiled in, which spares the addresses' registers.
    fixed_strides: frozenset[tuple[int, int]]
    has_edge: bool  # Whether the columns end within a tile.
    index_type: str  # For offsets within a tile.
    allows_tf32: bool


@dataclass(frozen=True)
class _Run:
    """The variables that say which elements along a dim are at hand."""

    start: str
    offsets: str
    mask: str


_OF_PIECE = {
    ROWS: _Run("row", "along_rows", "is_row"),
    COLUMNS: _Run("column", "along_columns", "is_column"),
}
_OF_TILE = _OF_PIECE | {COLUMNS: _Run("left", "along_width", "is_in_width")}


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _split(tile: str, width: int, count: int) -> list[str]:
    """Defines the tuple `{tile}_pieces`. Triton can only halve, and only a last dim of two."""
    lines, names = [], [tile]
    while len(names) < count:
        width //= 2
        lines += [
            f"{name}a, {name}b = tl.split({name}.reshape(ROWS, 2, {width}).permute(0, 2, 1))"
            for name in names
        ]
        names = [name + half for name in names for half in "ab"]
    return [*lines, f"{tile}_pieces = ({', '.join(names)},)"]


def _function(name: str, parameters: list[str], variable: list[str], body: list[str]) -> list[str]:
    """Triton would compile anew for values of `variable` that are 1 or a multiple of 16."""
    decorator = f"@triton.jit(do_not_specialize={variable!r})"
    return [decorator, f"def {name}({', '.join(parameters + variable)}):", *_indented(body), ""]


class _Writer:
    def __init__(self, op: TilesOp, variant: Variant) -> None:
        self._op, self._variant = op, variant
        self._summaries = [op.types[name] for name in op.results[op.stores :]]
        self._state = [
            Value(f"state{i}", op.dims(type_), DTYPES[type_["dtype"]], varies=True)
            for i, type_ in enumerate(self._summaries)
        ]

    def tiles(self) -> list[str]:
        op = self._op
        parameters, variable = [], ["batch", "rows", "span", "group"]
        for index, operand in enumerate(op.operands):
            parameters += self._tensor(f"x{index}", index)
            variable += [f"x{index}_count", f"x{index}_repeats"] * operand.repeats
        if op.has_bounds:
            parameters += self._tensor("first") + self._tensor("end")
        if op.stores:
            parameters += [*self._tensor("stored", None), "writable"]
        parameters += [*(f"out{i}" for i in range(len(self._state))), "columns"]

        inner, edge = (self._tile(is_edge) for is_edge in (False, True))
        loops = [("start", "stop", inner)]
        if self._variant.has_edge:
            whole = "tl.minimum(stop, columns // WIDTH * WIDTH)"
            loops = [("start", whole, inner), (f"tl.maximum(start, {whole})", "stop", edge)]
            # One loop compiles in half the time, and an edge slows only the summaries.
            loops = loops if self._state else [("start", "stop", edge)]
        unit = [*self._place(), *self._range(), *self._identities()]
        for start, stop, statements in loops:
            unit += statements.before
            stages = ", num_stages=1" if start != "start" and not self._is_deep() else ""
            unit.append(f"for left in tl.range({start}, {stop}, WIDTH{stages}):")
            unit += _indented(self._by_pieces(statements))
        unit.append("at = (part * batch + matrix) * rows + row + along_rows")
        unit += [
            f"tl.store({self._slots(i, 'out')}, state{i}, {self._mask(i)})" for i in self._all()
        ]
        body = [
            *self._constants(self._variant.tile.rows),
            f"WIDTH: tl.constexpr = {self._variant.tile.columns}",
            f"COLUMNS: tl.constexpr = {self._variant.tile.columns // self._variant.tile.pieces}",
            f"along_width = tl.arange(0, WIDTH).to({self._variant.index_type})",
            f"along_columns = tl.arange(0, COLUMNS).to({self._variant.index_type})",
            "part = tl.program_id(0)",
            "row_tiles = tl.cdiv(rows, ROWS)",
            "for unit in range(tl.program_id(1), batch * row_tiles, tl.num_programs(1)):",
            *_indented(unit),
        ]
        return _function("tiles", parameters, variable, body)

    def merge(self) -> list[str]:
        statements = Statements(self._op, "m", False, False, self._multiply)
        loaded = [
            Value(
                statements.assign(f"tl.load({self._slots(i, 'parts')}, {self._mask(i)}, 0)"),
                state.dims,
                state.dtype,
                varies=True,
            )
            for i, state in enumerate(self._state)
        ]
        self._combine(statements, loaded)
        body = [
            *self._constants(MERGED_ROWS),
            "row = tl.program_id(0).to(tl.int64) * ROWS",
            "is_row = row + along_rows < rows",
            *self._identities(),
            *statements.before,
            "for part in range(count):",
            *_indented(["at = part * rows + row + along_rows", *statements.lines]),
            "to = row + along_rows",
            *(
                f"tl.store({self._slots(i, 'out', 'to')}, state{i}, {self._mask(i)})"
                for i in self._all()
            ),
        ]
        tensors = [f"{name}{i}" for name in ("parts", "out") for i in self._all()]
        return _function("merge", tensors, ["rows", "count"], body)

    def _all(self) -> range:
        return range(len(self._state))

    def _padded(self, size: int) -> int:
        """Short rows are all as long as the longest; `_hopper` says why."""
        tile, depths = self._variant.tile, self._variant.depths
        longest = max(tile.depth if depth > MOST_HELD_DEPTH else depth for depth in depths)
        return padded(max(size, min(longest, _LONGEST_SWIZZLE)))

    def _is_deep(self) -> bool:
        return max(self._variant.depths) > MOST_HELD_DEPTH

    def _constants(self, rows: int) -> list[str]:
        return [
            f"ROWS: tl.constexpr = {rows}",
            f"along_rows = tl.arange(0, ROWS).to({self._variant.index_type})",
        ]

    def _tensor(self, name: str, index: int | None = -1) -> list[str]:
        """Its parameters: itself and its strides."""
        if index in self._variant.described:
            return [name]
        is_fixed = ((index, dim) in self._variant.fixed_strides for dim in range(3))
        return [name, *(f"{name}_{d}{': tl.constexpr' * flag}" for d, flag in enumerate(is_fixed))]

    def _place(self) -> list[str]:
        """A group of matrices goes together, which is as many as the cache can hold."""
        lines = [
            "leader = unit // (group * row_tiles) * group",
            "members = tl.minimum(batch - leader, group)",
            "matrix = (leader + unit % (group * row_tiles) % members).to(tl.int64)",
            "row_tile = unit % (group * row_tiles) // members",
        ]
        if self._op.has_bounds and not self._op.updates:
            # The longest rows go first, so that none is left to run alone at the end.
            def length(row: str) -> str:
                bounds = (
                    f"tl.load({x} + matrix * {x}_0 + {row} * {x}_1)" for x in ("end", "first")
                )
                return "({} - {})".format(*bounds)

            grows = f"{length('(rows - 1)')} > {length('0')}"
            lines.append(f"row_tile = tl.where({grows}, row_tiles - 1 - row_tile, row_tile)")
        return [*lines, "row = row_tile * ROWS", "is_row = along_rows < rows - row"]

    def _range(self) -> list[str]:
        lines = [
            "start = part * span * WIDTH",
            "stop = tl.minimum(start + span * WIDTH, columns)",
        ]
        if not self._op.has_bounds:
            return lines

        def loaded(name: str, otherwise: str) -> str:
            where = f"{name} + matrix * {name}_0 + (row + along_rows) * {name}_1"
            return f"tl.load({where}, is_row, {otherwise})"

        first = f"tl.min({loaded('first', 'columns')}) // WIDTH * WIDTH"
        return [
            *lines,
            f"start = tl.maximum(start, {first})",
            f"stop = tl.minimum(stop, tl.cdiv(tl.max({loaded('end', '0')}), WIDTH) * WIDTH)",
        ]

    def _identities(self) -> list[str]:
        lines = []
        for i, (state, identity) in enumerate(zip(self._state, self._op.identities, strict=True)):
            width = "" if self._is_vector(i) else self._padded(self._variant.widths[i])
            value = f"{literal(identity)}, {type_name(state.dtype)}"
            lines.append(f"state{i} = tl.full((ROWS, {width}), {value})")
        return lines

    def _is_vector(self, summary: int) -> bool:
        return self._state[summary].dims[1] == "one"

    def _slots(self, summary: int, name: str, rows: str = "at") -> str:
        width = self._variant.widths[summary]
        if self._is_vector(summary):
            return f"{name}{summary} + {rows}"
        along = f"tl.arange(0, {self._padded(width)})[None, :]"
        return f"{name}{summary} + {rows}[:, None] * {width} + {along}"

    def _mask(self, summary: int) -> str:
        width = self._variant.widths[summary]
        if self._is_vector(summary):
            return "is_row"
        return f"is_row[:, None] & (tl.arange(0, {self._padded(width)}) < {width})[None, :]"

    def _tile(self, is_edge: bool) -> Statements:
        prefix = "e" if is_edge else "t"
        statements = Statements(
            self._op, prefix, is_edge, self._op.has_only_vectors, self._multiply
        )
        if is_edge:
            statements.products.append("is_in_width = along_width < columns - left")
            statements.lines.append("is_column = along_columns < columns - column")
        inputs = {
            operand.name: self._operand(statements, index, operand)
            for index, operand in enumerate(self._op.operands)
        }
        results = statements.translate(self._op.body, inputs)
        if self._op.stores:
            statements.lines.append(self._store(results.pop(0).text, is_edge))
        self._combine(statements, results)
        return statements

    def _by_pieces(self, statements: Statements) -> list[str]:
        return [
            *statements.products,
            f"for piece in tl.static_range({self._variant.tile.pieces}):",
            *_indented(["column = left + piece * COLUMNS", *statements.lines]),
        ]

    def _combine(self, statements: Statements, parts: list[Value]) -> None:
        names = [node["name"] for node in _decode.inputs(self._op.combine)[2:]]
        inputs = dict(zip(names, self._state + parts, strict=True))
        merged = statements.translate(self._op.combine, inputs)
        statements.lines += [f"state{i} = {value.text}" for i, value in enumerate(merged)]

    def _store(self, tile: str, is_edge: bool) -> str:
        if None in self._variant.described:
            return f"stored.store([row, column], {tile})"
        # Padding is written too, so that whole vectors can be.
        within = " & (along_columns < writable - column)[None, :]" if is_edge else ""
        where = self._address("stored", "matrix", (ROWS, COLUMNS), _OF_PIECE)
        return f"tl.store({where}, {tile}, is_row[:, None]{within})"

    def _address(
        self, name: str, matrix: str, dims: tuple[str, str], along: Mapping[str, _Run]
    ) -> str:
        start, offsets = f"{name} + {matrix} * {name}_0", ""
        for dim, (axis, index) in enumerate(zip(dims, ("[:, None]", "[None, :]"), strict=True), 1):
            if axis != "one":
                start += f" + tl.cast({along[axis].start}, tl.int64) * {name}_{dim}"
                offsets += (
                    f" + {along[axis].offsets}{'' if 'one' in dims else index} * {name}_{dim}"
                )
        return f"({start}){offsets}"

    def _load(self, statements: Statements, index: int, step: int = 0, start: str = "0") -> str:
        """Of a matrix, it takes `step` elements of each row from `start`."""
        operand, name = self._op.operands[index], f"x{index}"
        depth = self._variant.depths[index]
        offsets = f"tl.arange(0, {step}).to({self._variant.index_type})"
        along = _OF_TILE if start == "k" else _OF_PIECE
        along = along | {"depth": _Run(start, offsets, f"({offsets} < {depth} - {start})")}
        if index in self._variant.described:
            return f"{name}.load([{along[operand.dims[0]].start}, {start}])"
        may_pass_depth = step and depth % step if start == "k" else int(start) + step > depth
        may_end = {ROWS: True, COLUMNS: statements.is_edge, "depth": may_pass_depth}
        masks = [
            f"{along[axis].mask}{'' if 'one' in operand.dims else spread}"
            for axis, spread in zip(operand.dims, ("[:, None]", "[None, :]"), strict=True)
            if may_end.get(axis)
        ]
        matrix = f"matrix // {name}_repeats % {name}_count" if operand.repeats else "matrix"
        where = self._address(name, matrix, operand.dims, along)
        return f"tl.load({where}, {' & '.join(masks)}, 0)" if masks else f"tl.load({where})"

    def _operand(self, statements: Statements, index: int, operand: Operand) -> Value:
        varies = COLUMNS in operand.dims
        if "depth" in operand.dims:
            return Value("", operand.dims, operand.dtype, varies, matrix=index)
        if operand.is_positions:
            start = statements.assign(f"tl.load(x{index}).to(tl.int32)", varies=False)
            axis = "column" if varies else "row"
            expression = f"({start} + {axis} + tl.arange(0, {axis.upper()}S)).to(tl.int64)"
        else:
            expression = self._load(statements, index) + " != 0" * (operand.dtype == torch.bool)
        return Value(statements.assign(expression, varies), operand.dims, operand.dtype, varies)

    def _multiply(self, statements: Statements, a: Value, b: Value) -> str:
        """Of two operands, a @ b.T; of a tile and an operand, a @ b."""
        assert b.matrix is not None
        depth = self._variant.depths[b.matrix]
        in_parts = b.dtype == torch.float32 and not self._variant.allows_tf32

        def factor(matrix: str) -> str:
            return f"lib.parts({matrix})" if in_parts else matrix

        def held(index: int, varies: bool, step: int, start: int = 0) -> str:
            matrix = self._load(statements, index, step, str(start))
            return statements.assign(factor(matrix), varies)

        if a.matrix is None:
            tile = statements.assign(factor(a.text))
            return _products.dot(
                [(tile, held(b.matrix, True, self._padded(depth)))], "", None, in_parts
            )
        if depth <= MOST_HELD_DEPTH:
            is_alone = sum(map(bool, self._variant.depths)) == 2
            runs = _products.runs(depth) if in_parts and is_alone else [(self._padded(depth), 0)]
            pairs = [(held(a.matrix, False, *run), held(b.matrix, True, *run)) for run in runs]
            return _products.dot(pairs, ".T", None, in_parts)
        step, total = self._variant.tile.depth, f"sum{a.matrix}_{b.matrix}"
        statements.products += [
            f"{total} = tl.zeros((ROWS, WIDTH), tl.float32)",
            f"for k in range(0, {depth}, {step}):",
            *(
                f"    {total}_{side} = {factor(self._load(statements, index, step, 'k'))}"
                for side, index in enumerate((a.matrix, b.matrix))
            ),
            f"    {total} = {_products.dot([(f'{total}_0', f'{total}_1')], '.T', total, in_parts)}",
            *_split(total, self._variant.tile.columns, self._variant.tile.pieces),
        ]
        return f"{total}_pieces[piece]"


def source(op: TilesOp, variant: Variant) -> str:
    """It needs `triton`, `tl` and `lib` to be defined."""
    writer = _Writer(op, variant)
    return "\n".join(writer.tiles() + (writer.merge() if op.identities else []))
