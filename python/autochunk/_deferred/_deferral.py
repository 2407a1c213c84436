"""What one call of autochunk.defer was told, and what it tells the user."""

import functools
import linecache
import os
import sys
import sysconfig
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from .. import _core
from .._report import ChunkingError, ChunkingWarning
from .._settings import Settings
from .._torch._eager import Hooks

_OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, torch.__path__[0] + os.sep)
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

    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Policy:
    """Which values to put off; chunker/plan/deferral.h has the meanings."""

    least_bytes: int
    amplification: int
    most_weight: int
    narrowest: int
    amplification_of_activations: int
    most_rounds: int


@functools.lru_cache(maxsize=64)
def _policies(flags: tuple[str, ...]) -> dict[str, Policy]:
    return {kind: Policy(**each) for kind, each in _core.ask("_torch_deferral", *flags).items()}


class Deferral:
    def __init__(self, settings: Settings, widest: int | None) -> None:
        self.settings = settings
        self.widest = widest  # The longest dim of the model's weights. None for a function.
        self.has_deferred = False
        self.obstacle: str | None = None  # Why a large value was not deferred.
        self._policies = _policies(settings.flags())
        self._told: set[object] = set()

    def policy(self, is_cpu: bool) -> Policy:
        return self._policies["cpu" if is_cpu else "other"]

    def tell(self, topic: object, message: str) -> None:
        """Warns once on each topic, at the user's own line."""
        if self.settings.strict:
            raise ChunkingError(f"autochunk, with strict=True: {message}")
        if topic not in self._told:
            self._told.add(topic)
            place = Place.outside(_LIBRARIES)
            warnings.warn_explicit(f"autochunk: {message}", ChunkingWarning, place.file, place.line)


@dataclass(eq=False)
class Origin:
    """The call that began a record."""

    deferral: Deferral
    policy: Policy
    place: Place
    checkpoint: Hooks | None
    backward_pass: int | None
    described: str = ""  # Its result.
    is_told: bool = False

    def tell_whole(self, cause: str, place: Place | None = None) -> None:
        """`cause` says why, and what to do about it."""
        if self.is_told:
            return
        place = place or Place.outside()
        self.deferral.tell(
            (self.place, place, cause),
            f"the {self.described} from {self.place} is computed whole, because {cause}\n"
            f"{place}: {place.code()}",
        )
        self.is_told = True
