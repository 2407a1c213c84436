"""Warnings that point at the user's own line."""

import linecache
import os
import sys
import sysconfig
import warnings
from typing import Any, NamedTuple

import torch

from ._report import ChunkingError, ChunkingWarning

_OURS = (os.path.dirname(__file__) + os.sep, torch.__path__[0] + os.sep)
_LIBRARIES = (*_OURS, sysconfig.get_path("purelib") + os.sep, sysconfig.get_path("stdlib") + os.sep)


class Place(NamedTuple):
    file: str
    line: int
    function: str

    @staticmethod
    def outside(folders: tuple[str, ...] = _OURS) -> "Place":
        """The innermost line now running that is in none of the folders."""
        frame: Any = sys._getframe(1)
        while frame.f_back is not None and frame.f_code.co_filename.startswith(folders):
            frame = frame.f_back
        return Place(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)

    @staticmethod
    def of_user() -> "Place":
        return Place.outside(_LIBRARIES)

    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Teller:
    def __init__(self, is_strict: bool) -> None:
        self._is_strict = is_strict
        self._told: set[object] = set()

    def tell(self, topic: object, message: str) -> None:
        """Warns once on each topic. With `strict` it raises, every time."""
        if self._is_strict:
            raise ChunkingError(f"autochunk, with strict=True: {message}")
        if topic not in self._told:
            self._told.add(topic)
            place = Place.of_user()
            warnings.warn_explicit(f"autochunk: {message}", ChunkingWarning, place.file, place.line)
