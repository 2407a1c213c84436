"""Elements of a large value, such as its maxima, that have been computed while it still waits.

The next computation of that value may round otherwise, and `z == z.amax()` would then hold nowhere.
So a pick is computed again beside whatever meets it, and moves by that last place.
"""

import weakref
from collections.abc import Iterable

import torch
from torch import Tensor

from .._torch import _eager, _storages
from ._record import Read, Spec, Step

_PICKING = """amax amin aminmax max min topk sort kthvalue median nanmedian mode gather take index
    index_select clone"""
# In units of the last place. Further off, it has been written to through `.data`.
_REACH = 8


def has_picks(steps: Iterable[Step]) -> bool:
    return not {step.op.overloadpacket.__name__ for step in steps}.isdisjoint(_PICKING.split())


def correction(old: Tensor, new: Tensor) -> Tensor:
    """Added to `old`, this gives exactly `new`, wherever the two are that close."""
    reach = _REACH * torch.finfo(old.dtype).eps * old.abs().clamp_min(1)
    return torch.where((new - old).abs() <= reach, new - old, 0)


class Pick:
    __slots__ = ("_holders", "_version", "recipe")

    def __init__(self, recipe: Read, holders: list[Tensor]) -> None:
        """`holders` are the tensors that have just got its data. Later views keep one alive."""
        self.recipe = recipe
        self._holders = [weakref.ref(each) for each in holders]
        self._version = _storages.version(holders[0])

    def data(self) -> Tensor | None:
        """All of it, unless it is gone or has been written to."""
        holder = next((each for ref in self._holders if (each := ref()) is not None), None)
        with _eager.Plainly():
            if holder is None or _storages.version(holder) != self._version:
                return None
            spec = self.recipe.value.spec
            return holder.data.as_strided(spec.shape, spec.strides, 0)

    def has_view(self, tensor: Tensor) -> bool:
        data = self.data()
        if data is None or data.dtype != tensor.dtype:
            return False
        return _storages.storage_id(tensor) == _storages.storage_id(data)

    def positions(self, view: Tensor) -> Tensor | None:
        """Which of its elements, counted row by row, a view has. None if it has all, in order."""
        spec = self.recipe.value.spec
        if Spec.of(view, int(view.storage_offset())) == spec:
            return None
        numbers = torch.arange(spec.numel(), device=spec.device).view(spec.shape)
        stored = spec._replace(dtype=numbers.dtype).fitted(numbers)
        return stored.as_strided(view.shape, view.stride(), view.storage_offset()).contiguous()
