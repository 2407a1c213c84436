"""The op that runs a loop.

It is opaque, so Inductor can neither fuse the chunks back together nor merge two loops.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._bridge import _decode, _sizes
from .._bridge._encode import DTYPES
from .._bridge._sizes import Size
from .._core import Json
from .._kernels._kernel import Kernel
from .._kernels._op import TILES, TilesOp
from ._chunks import gathered, needed_rows, ranges
from ._description import PerGlobalState, pack, present_settings, running_under, unpack
from ._program import Program, Scratch
from ._rehearsal import on_meta, rehearse


def _anonymous(graph: Json) -> Json:
    """Without locations, and with numbers for names, so that equal loops are compiled once."""
    names = {node["name"]: f"n{place}" for place, node in enumerate(graph["nodes"])}

    def renamed(value: Json) -> Json:
        match value:
            case {"node": str(name)}:
                return {"node": names[name]}
            case dict():
                return {key: renamed(each) for key, each in value.items() if key != "location"}
            case list():
                return list(map(renamed, value))
        return value

    return {
        "nodes": [renamed(node) | {"name": names[node["name"]]} for node in graph["nodes"]],
        "subgraphs": {name: _anonymous(sub) for name, sub in graph.get("subgraphs", {}).items()},
    }


def arguments(
    node: Json, program: Json, values: Mapping[str, Any], types: Mapping[str, Json]
) -> tuple[str, list[Any], list[Any]]:
    """The op's, from the core's loop or tiles node, its program, and what stands for each node."""
    if node["target"] == TILES:
        _, _, operands, bounds = node["args"]
        repeats = [each for each in node["kwargs"]["repeats"] if each is not None]
        tiles = [TilesOp.describe(node), *map(_anonymous, program)]
        return (
            pack({"tiles": tiles, "settings": present_settings()}),
            _decode.argument(operands + bounds, values),
            _decode.argument(repeats, values),
        )
    names = _decode.names_read(node["args"][1])
    tensors = [values[name] for name in names if "size" not in types[name]]
    sizes = [values[name] for name in names if "size" in types[name]]
    needed = [values[name] for name in _decode.names_read(node["kwargs"].get("needed"))]
    bounds = _decode.argument([node["kwargs"]["extent"], node["kwargs"]["chunk_size"]], values)
    description = {
        "program": _anonymous(program),
        "slices": node["kwargs"]["slices"],
        # The results' types say in what a sum is kept.
        "merges": ["sum" if each == "native_sum" else each for each in node["kwargs"]["merges"]],
        "results": node["type"]["tuple"],
        "settings": present_settings(),
        "skips": bool(needed),
    }
    return pack(description), tensors + needed, bounds + sizes


def _merge_index(best: Sequence[Tensor], part: Sequence[Tensor], is_max: bool) -> None:
    """Each is a value and its index. As in argmax, the first NaN beats all."""
    better = part[0] > best[0] if is_max else part[0] < best[0]
    torch.where(better | (part[0].isnan() & ~best[0].isnan()), part[1], best[1], out=best[1])


_MERGES: dict[str, Callable[..., Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
}


class _Loop:
    def __init__(self, description: Json) -> None:
        self._description = description
        self.settings = description["settings"]
        self._merges: list[int | str] = description["merges"]
        parameters = _decode.inputs(description["program"])[2:]
        # For each input: the size that it is, or else None; and the dim that is sliced.
        self._inputs = [
            (parameter["type"].get("size"), dim)
            for parameter, dim in zip(parameters, description["slices"], strict=False)
        ]
        nodes = description["program"]["nodes"]
        returned = nodes[-1]["args"][0]["tuple"]
        self._direct = [index for index, value in enumerate(returned) if value is None]
        self._has_kernel = any(node.get("target") == TILES for node in nodes)
        is_whole = [dim is None for _, dim in self._inputs]
        is_whole += [isinstance(self._merges[index], str) for index in self._direct]
        self._program = PerGlobalState(lambda: Program(description["program"], is_whole))

    def allocate(self, _tensors: list[Tensor], sizes: list[Size]) -> list[Tensor]:
        names = [size for size, _ in self._inputs if size is not None]
        symbols = dict(zip(names, sizes[2:], strict=True))
        return [
            torch.empty(
                _sizes.evaluate(result["shape"], symbols),
                dtype=DTYPES[result["dtype"]],
                device=result["device"],
            )
            for result in self._description["results"]
        ]

    def run(self, tensors: list[Tensor], sizes: list[int]) -> list[Tensor]:
        extent, chunk_size = sizes[:2]
        outputs = self.allocate(tensors, sizes)
        given: dict[bool, Iterator[object]] = {True: iter(tensors), False: iter(sizes[2:])}
        inputs = [(next(given[size is None]), dim) for size, dim in self._inputs]
        targets = list(zip(outputs, self._merges, strict=True))
        with running_under(self.settings):
            program = self._program.get()
            rows = needed_rows(tensors[-1], chunk_size) if self._description.get("skips") else None
            if rows is None:
                chunks = ranges(inputs, targets, extent, chunk_size)
            else:
                chunks = gathered(inputs, targets, *rows, chunk_size, self._has_kernel)
            # One kernel for both chunk sizes halves the wait for a C++ compiler. On a GPU,
            # compiling is quick and kernels gain from knowing their sizes.
            is_uneven = rows is not None or extent % chunk_size > 0
            varies = len(sizes) > 2 or (outputs[0].is_cpu and is_uneven)
            scratch = Scratch(varies, self.settings["options"])
            for offset, size, own, places in chunks:
                # How many rows are left over changes from step to step.
                scratch.varies |= rows is not None and size < chunk_size
                direct = [places[index] for index in self._direct]
                self._merge(places, program(scratch, offset, size, *own, *direct), offset == 0)
                del direct
        return outputs

    def run_on_meta(self, tensors: list[Tensor], sizes: list[int]) -> None:
        if self._has_kernel:
            first_chunk = [min(sizes[:2]), *sizes[1:]]
            _Loop(on_meta(self._description)).run(tensors, first_chunk)

    def _merge(self, targets: Sequence[Json], parts: Sequence[Json], is_first: bool) -> None:
        # Last first: an index is compared by the value before it, as that was.
        for i in reversed(range(len(parts))):
            merge = self._merges[i]
            if parts[i] is None:
                continue
            if is_first or isinstance(merge, int):
                targets[i].copy_(parts[i])
            elif merge == "index":
                _merge_index(targets[i - 1 :], parts[i - 1 :], self._merges[i - 1] == "max")
            else:
                _MERGES[merge](targets[i], parts[i], out=targets[i])


class _Tiles:
    """A loop over two axes, which is one kernel."""

    def __init__(self, description: Json) -> None:
        self.settings = description["settings"]
        self._kernel = Kernel(TilesOp(*description["tiles"]))

    def allocate(self, tensors: list[Tensor], _sizes: list[Size]) -> list[Tensor]:
        return self._kernel.allocate(tensors)

    def run(self, tensors: list[Tensor], sizes: list[int]) -> list[Tensor]:
        with running_under(self.settings):
            return self._kernel.bind(sizes, tensors)(sizes, tensors)

    run_on_meta = run


@functools.lru_cache(maxsize=1024)
def _load(description: str) -> _Loop | _Tiles:
    unpacked = unpack(description)
    return _Tiles(unpacked) if "tiles" in unpacked else _Loop(unpacked)


def _returned(outputs: list[Tensor], settings: Json) -> list[Tensor]:
    """PyTorch 2.11's C++ wrapper takes a list of one tensor for a tensor, and crashes."""
    needs_more = len(outputs) == 1 and settings["cpp_wrapper"]
    return [*outputs, outputs[0].new_empty(1)] if needs_more else outputs


def _run(description: str, tensors: list[Tensor], sizes: list[int]) -> list[Tensor]:
    loop = _load(description)
    return _returned(loop.run(tensors, sizes), loop.settings)


def _fake(description: str, tensors: list[Tensor], sizes: list[Size]) -> list[Tensor]:
    loop = _load(description)
    rehearse(loop.run_on_meta, tensors, sizes)
    return _returned(loop.allocate(tensors, sizes), loop.settings)


# `sizes` is the extent, the chunk size, and then the body's inputs that are sizes. For a
# tiles op, it is the operands' repeats. A loop that skips rows has their mask as its last tensor.
torch.library.define(
    "autochunk::run_loop",
    "(str description, Tensor[] tensors, SymInt[] sizes) -> Tensor[]",
    tags=[torch.Tag.flexible_layout],
)
torch.library.impl("autochunk::run_loop", "default", _run)
torch.library.register_fake("autochunk::run_loop", _fake)
OP = torch.ops.autochunk.run_loop.default
