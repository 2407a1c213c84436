"""Keeping a tensor for the backward pass, where autograd does not do it for us."""

from torch import Tensor

from .._torch import _eager, _storages
from .._torch._engine import Hooks


class Saved:
    """Goes through `hooks` if there are any. Otherwise it notices writes, as autograd does."""

    __slots__ = ("_packed", "_unpack", "_version")

    def __init__(self, tensor: Tensor, hooks: Hooks | None) -> None:
        self._packed = tensor if hooks is None else hooks[0](tensor)
        self._unpack = None if hooks is None else hooks[1]
        self._version = _storages.version(tensor)

    def load(self) -> Tensor:
        if self._unpack is not None:
            return self._unpack(self._packed)
        tensor: Tensor = self._packed
        with _eager.without_any_overrides():
            if (version := _storages.version(tensor)) != self._version:
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an "
                    f"inplace operation: a {tensor.dtype} tensor of shape {list(tensor.shape)} is "
                    f"at version {version}; expected version {self._version} instead"
                )
        return tensor
