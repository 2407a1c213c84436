"""What one call of autochunk.defer was told, and what it tells the user."""

import functools
import pickle
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._settings import Settings
from .._telling import Place, Teller
from .._torch._engine import Hooks

_PICKLE_VERSION = 1


@dataclass(frozen=True)
class Policy:
    """Which values to put off; chunker/plan/deferral.h has the meanings."""

    least_bytes: int
    amplification: int
    most_weight: int
    narrowest: int
    amplification_of_activations: int
    most_rounds: int
    most_repeats: int
    repeats_per_slicing: int
    shrinkage: int


@functools.lru_cache(maxsize=64)
def _policies(flags: tuple[str, ...]) -> dict[str, Policy]:
    return {kind: Policy(**each) for kind, each in _core.ask("_torch_deferral", *flags).items()}


class Deferral:
    def __init__(self, settings: Settings, widest: int | None) -> None:
        self.settings = settings
        self.widest = widest  # The longest dim of the model's weights. None for a function.
        self.has_deferred = False
        self.has_outcome = False  # Whether it has saved memory, or said why a value is whole.
        self.obstacle: str | None = None  # Why a large value was not deferred.
        self._policies = _policies(settings.flags())
        self.tell = Teller(settings.strict).tell

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (_PICKLE_VERSION, vars(self.settings), self.widest)

    def policy(self, is_cpu: bool) -> Policy:
        return self._policies["cpu" if is_cpu else "other"]


def restored(version: int, settings: dict[str, Any], widest: int | None) -> Deferral:
    """Pickles of deferred modules name this function."""
    if version > _PICKLE_VERSION:
        raise pickle.UnpicklingError(
            "a newer autochunk has pickled this module; upgrade to load it"
        )
    return Deferral(Settings(**settings), widest)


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
    repeats: int = 0  # How often that has been computed, as the policy counts it.

    def tell_whole(self, cause: str, place: Place | None = None) -> None:
        """`cause` says why, and what to do about it."""
        if self.is_told:
            return
        place, own = place or Place.outside(), Place.of_user()
        where = "" if place == own else f"\n{place}: {place.code()}"
        self.deferral.tell(
            (self.place, place, cause.partition("\n")[0]),
            f"the {self.described} from {self.place} is computed whole, because {cause}{where}",
        )
        self.is_told = self.deferral.has_outcome = True
