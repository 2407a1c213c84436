"""An op of ours carries its program as a string, so a graph from Inductor's cache needs no more.

The string also has the settings that the graph was compiled under, since it runs outside them.
"""

import base64
import contextlib
import contextvars
import json
import zlib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import torch

from .._core import Json
from .._torch import _options
from .._torch._segments import global_state
from .._torch._top_level import without_autocast

_Code = TypeVar("_Code")


def pack(value: Json) -> str:
    """As an op's argument. Inductor's C++ wrapper writes strings out without escaping them."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode())).decode()


def unpack(text: str) -> Json:
    return json.loads(zlib.decompress(base64.b64decode(text)))


_SETTINGS: contextvars.ContextVar[Json] = contextvars.ContextVar("autochunk_loop", default=None)


def present_settings() -> Json:
    if (given := _SETTINGS.get()) is not None:
        return given
    global_state()  # If that has moved, the time to fail is while the graph can stay unchunked.
    return {
        "options": _options.captured(),
        "default_dtype": str(torch.get_default_dtype()),
        "cpp_wrapper": _options.uses_cpp_wrapper(),
    }


@contextlib.contextmanager
def settings_of(description: str) -> Iterator[None]:
    """Loops that are described within this context get the settings of that one."""
    token = _SETTINGS.set(unpack(description)["settings"])
    try:
        yield
    finally:
        _SETTINGS.reset(token)


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """It decides the type of a quotient of integers, and may have changed by the backward pass."""
    before = torch.get_default_dtype()
    if before == dtype:
        yield
        return
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextlib.contextmanager
def running_under(settings: Json) -> Iterator[None]:
    with (
        torch.no_grad(),
        without_autocast(),
        _default_dtype(getattr(torch, settings["default_dtype"].split(".")[1])),
    ):
        yield


class PerGlobalState(Generic[_Code]):
    """Kernels have the number of threads, deterministic mode and the like compiled in."""

    def __init__(self, make: Callable[[], _Code]) -> None:
        self._make = make
        self._made: list[tuple[Callable[[], bool], _Code]] = []

    def get(self) -> _Code:
        for is_current, code in self._made:
            if is_current():
                return code
        self._made.append((global_state(), self._make()))
        return self._made[-1][1]
