"""Whether anyone looks at the gradient of a deferred tensor."""

import weakref
from typing import Any

from torch import Tensor

from .._telling import Place
from .._torch import _eager, _engine
from .._torch._distributed import ignores_gradient


class Watch:
    """Outlives its tensor, as a hook does."""

    __slots__ = ("_hooks", "_is_asked", "_is_exposed", "_tensor", "own_hooks", "place")

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = weakref.ref(tensor)
        self._hooks: tuple[dict[int, Any], ...] = ()
        self._is_asked = self._is_exposed = False
        self.own_hooks = 0  # Ours, on its autograd node.
        self.place: Place | None = None

    def note_hooks(self, tensor: Tensor) -> None:
        self._hooks += (_engine.gradient_hooks(tensor),)
        self.place = Place.outside()

    def note_request(self) -> None:
        self._is_asked, self.place = True, Place.outside()

    def note_exposure(self) -> None:
        """Whoever has its autograd node may hook that."""
        self._is_exposed, self.place = True, self.place or Place.outside()

    def is_watched(self) -> bool:
        if self._is_asked:
            return True
        if any(not ignores_gradient(hook) for hooks in self._hooks for hook in hooks.values()):
            return True
        if (tensor := self._tensor()) is None:
            return self._is_exposed
        with _eager.without_any_overrides():
            if tensor.retains_grad:
                return True
            node = tensor.grad_fn if self._is_exposed else None
        return node is not None and _engine.has_hooks(node, self.own_hooks)
