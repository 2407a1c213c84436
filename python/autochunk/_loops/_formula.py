"""A graph of the core's that runs as one fused segment, outside any loop."""

import functools
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._bridge import _decode, _sizes
from .._core import Json
from ._description import PerGlobalState, pack, present_settings, running_under, unpack
from ._segment import Segment

_BUFFER = "buffer"


def describe(graph: Json) -> str:
    """As an op's argument."""
    return pack({"graph": graph, "settings": present_settings()})


class _Formula:
    """It takes sizes and then tensors. If the last is named "buffer", its result goes there."""

    def __init__(self, description: Json) -> None:
        graph, self._settings = description["graph"], description["settings"]
        parameters = _decode.inputs(graph)
        self._last = parameters[-1]
        self._symbols = [each["type"]["size"] for each in parameters[1:] if "size" in each["type"]]
        writes = [len(parameters) - 1] if self._last["name"] == _BUFFER else []
        self._compiled = PerGlobalState(lambda: Segment(graph, writes, is_compiled=True))
        self._uncompiled = Segment(graph, writes, is_compiled=False)

    def shape_of_buffer(self, sizes: Sequence[int]) -> list[int]:
        symbols = dict(zip(self._symbols, sizes, strict=True))
        return _sizes.evaluate(self._last["type"]["shape"], symbols)

    def __call__(self, sizes: list[int], tensors: list[Tensor], is_compiled: bool = True) -> Any:
        segment = self._compiled.get() if is_compiled else self._uncompiled
        with running_under(self._settings):
            inputs = [0, *sizes, *tensors]
            return segment.bind(bool(sizes), self._settings["options"], inputs)(inputs)


@functools.lru_cache(maxsize=256)
def formula(description: str) -> _Formula:
    return _Formula(unpack(description))
