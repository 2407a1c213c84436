"""Elements of a large value, such as its maxima, that have been computed while it still waits.

The next computation of that value may round otherwise, and `z == z.amax()` would then hold nowhere.
So a pick is computed again beside whatever meets it, and moves by that last place.
"""

import weakref
from collections.abc import Iterable

import torch
from torch import Tensor

from ._record import Read, Spec, Step

_NAMES = """amax amin aminmax max min topk sort kthvalue median nanmedian mode gather take index
    index_select clone"""
_PICKING = frozenset(_NAMES.split())


def has_picks(steps: Iterable[Step]) -> bool:
    return any(step.op.overloadpacket.__name__ in _PICKING for step in steps)


def correction(now: Tensor, given: Tensor, new: Tensor) -> Tensor:
    """Added to `now`, this gives `new` wherever the user has not changed what they were `given`."""
    step = new - now
    return torch.where((now == given) & (step.abs() < torch.inf), step, 0)


class Pick:
    __slots__ = ("_storage", "given", "recipe")

    def __init__(self, recipe: Read, data: Tensor) -> None:
        """`data` begins its storage."""
        self.recipe = recipe
        self.given = data.clone(memory_format=torch.contiguous_format)
        self._storage = weakref.ref(data.untyped_storage())

    def data(self) -> Tensor | None:
        """The memory that the user has, unless that is gone."""
        storage, spec = self._storage(), self.recipe.value.spec
        if storage is None or storage.nbytes() < self.given.nbytes:
            return None
        return self.given.new_empty(0).set_(storage, 0, spec.shape, spec.strides)

    def has_view(self, tensor: Tensor) -> bool:
        return tensor.dtype == self.given.dtype and tensor.untyped_storage() is self._storage()

    def positions(self, view: Tensor) -> Tensor | None:
        """Which of its elements, counted row by row, a view has. None if it has all, in order."""
        spec = self.recipe.value.spec
        if Spec.of(view, int(view.storage_offset())) == spec:
            return None
        numbers = torch.arange(spec.numel(), device=spec.device).view(spec.shape)
        stored = spec._replace(dtype=numbers.dtype).fitted(numbers)
        return stored.as_strided(view.shape, view.stride(), view.storage_offset()).contiguous()
