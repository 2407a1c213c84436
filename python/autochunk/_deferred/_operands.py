"""The real tensors that a record reads, and what keeps their values until it has been run."""

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .._torch import _eager, _storages
from .._torch._top_level import at_top_level

# An operand up to this size is simply copied.
_CHEAP_BYTES = 1 << 16
# So is one that cannot be copied on write, if the value made from it is this many times larger.
_NEGLIGIBLE = 32
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FINGERPRINT_ROW = 1024


class ModifiedError(RuntimeError):
    """The values that a record was made from are gone."""


def _span(tensor: Tensor) -> Tensor:
    """The part of its storage that it lies in."""
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((reach + 1 if tensor.numel() else 0,), (1,))


def _fingerprint(span: Tensor) -> Tensor:
    """Sums of the bits of short runs. Their length is odd, so that flipping every sign shows."""
    bits, row = span.view(_INTEGERS[span.element_size()]), _FINGERPRINT_ROW - 1
    whole = len(bits) - len(bits) % row
    rows = bits[:whole].view(-1, row)
    return torch.cat([rows.sum(1, dtype=bits.dtype), rows.sum(0, dtype=bits.dtype), bits[whole:]])


class _Guard:
    """Keeps a span's values as they are now, or else notices that they have changed."""

    def __init__(self, span: Tensor, is_trained: bool, may_copy: bool) -> None:
        self._span = span
        self.is_trained = is_trained
        self.storage = _storages.storage_id(span)
        self._version = _storages.version(span)
        # A write would copy the whole storage, which may hold all of a model's weights.
        fits = span.nbytes > _CHEAP_BYTES and 2 * span.nbytes >= span.untyped_storage().nbytes()
        self._copy = _storages.copy_on_write(span) if fits else None
        self._is_lazy = self._copy is not None
        if self._copy is None and (may_copy or span.nbytes <= _CHEAP_BYTES):
            self._copy = span.clone()
        self._fingerprint = _fingerprint(span) if self._copy is None else None
        if self._is_lazy or self._copy is None:
            _GUARDS.add(self)

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting() and getattr(self, "_is_lazy", False):
            self.pause()

    def is_sharing(self) -> bool:
        copy = self._copy if self._is_lazy else None
        return copy is not None and _storages.shares_data(copy, self._span)

    def is_for(self, span: Tensor) -> bool:
        mine = self._span
        same = (mine.storage_offset(), mine.shape, mine.dtype)
        return same == (span.storage_offset(), span.shape, span.dtype) and self.is_sharing()

    def values(self) -> Tensor | None:
        if self._fingerprint is None:
            return self._span if self._copy is None or self.is_sharing() else self._copy
        is_same = _is_intact(self._span, self._version) and torch.equal(
            _fingerprint(self._span), self._fingerprint
        )
        return self._span if is_same else None

    def pause(self) -> None:
        """Gives up its lazy copy."""
        self._copy, self._is_lazy = None, False
        if not any(each.storage == self.storage and each.is_sharing() for each in list(_GUARDS)):
            _storages.unshare(self._span.untyped_storage())

    def resume(self) -> None:
        self._copy = _storages.copy_on_write(self._span)
        self._is_lazy = self._copy is not None
        if self._copy is None:
            self._copy = self._span.clone()

    def take_snapshot(self) -> None:
        if self.values() is self._span:
            self.pause()
            self._copy, self._fingerprint = self._span.clone(), None


_GUARDS: weakref.WeakSet[_Guard] = weakref.WeakSet()  # Those that have no real copy.


def _is_intact(tensor: Tensor, version: int | None) -> bool:
    is_freed = tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0
    return not is_freed and _storages.version(tensor) == version


def _before_step(*_: object) -> None:
    """A real copy, so that the weight keeps its address, and even a mapped one is not lost."""
    if _GUARDS and not torch.compiler.is_compiling():
        with at_top_level():
            for guard in [each for each in _GUARDS if each.is_trained]:
                guard.take_snapshot()


register_optimizer_step_pre_hook(_eager.never_compiled(_before_step))


@contextlib.contextmanager
def reading(tensors: Iterable[Tensor]) -> Iterator[None]:
    """For kernels that only read these. To take a pointer counts as a write, and would copy."""
    storages = set(map(_storages.storage_id, tensors))
    paused = [guard for guard in _GUARDS if guard.storage in storages and guard.is_sharing()]
    for guard in paused:
        guard.pause()
    try:
        yield
    finally:
        for guard in paused:
            guard.resume()


class Operand:
    """A real tensor, as it was when a record first read it."""

    __slots__ = ("_guard", "_is_trained", "entry", "is_saved", "tensor", "version")

    def __init__(self, tensor: Tensor) -> None:
        with _eager.Plainly():
            self._is_trained = tensor.requires_grad and _storages.base(tensor).is_leaf
            self.tensor = tensor.detach()
        self.version = _storages.version(self.tensor)
        self._guard: _Guard | None = None
        self.entry: weakref.ref[Any] | None = None  # The autograd node that takes its gradient.
        self.is_saved = False  # Whether eager mode would read it again in backward.

    def secure(self, for_bytes: int) -> None:
        if self._guard is not None:
            return
        with _eager.Plainly():
            span, storage = _span(self.tensor), _storages.storage_id(self.tensor)
            shared = (each for each in _GUARDS if each.storage == storage and each.is_for(span))
            self._guard = next(shared, None) or _Guard(
                span, self._is_trained, may_copy=span.nbytes * _NEGLIGIBLE <= for_bytes
            )

    def trust(self) -> None:
        """From now on it is only as safe as a tensor that autograd has saved."""
        if self._guard is not None and self._guard.is_sharing():
            self._guard = None

    def read(self, place: object) -> Tensor:
        tensor = self.tensor
        if self._guard is None and _is_intact(tensor, self.version):
            return tensor
        if self._guard is not None and (span := self._guard.values()) is not None:
            if _storages.storage_id(span) == _storages.storage_id(tensor):
                return tensor
            return span.as_strided(tensor.shape, tensor.stride())
        raise ModifiedError(
            f"autochunk: a deferred tensor was made at {place} from a {tensor.dtype} tensor of "
            f"shape {list(tensor.shape)}, which has since been modified by an inplace operation "
            "or freed. Read the deferred tensor before that, or call autochunk.materialize on it."
        )
