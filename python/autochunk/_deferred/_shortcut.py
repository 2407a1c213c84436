"""Takes the gradients of a record's small results straight to its operands.

Autograd has its own node for each recorded op, and would need every large value for them. A hook on
each result takes the tangent away, so that those nodes get None and do nothing. Each operand came
into the record through an entry node, and the first of those to run calls the compiled backward.

Gradients are linear, so this is right for any tangent that is taken, and any that is not goes
through autograd's nodes as usual. None is taken if someone would notice.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge, saved_tensors_hooks

from .._torch import _engine, _segments, _storages
from .._torch._engine import Hooks
from .._torch._top_level import at_top_level
from ._buffers import Hollow
from ._deferral import Origin
from ._excerpt import Excerpt
from ._operands import reading
from ._programs import Program
from ._saving import Saved

WATCHED = "its gradient is asked for, or has a hook. Watch that of a smaller tensor instead."
_SECOND_ORDER = "create_graph=True needs it for a second derivative."
_LATE = "a backward pass reaches it a second time. Add the losses up, and call backward once."


class Entry(torch.autograd.Function):
    """Stands between a tensor and the record that reads it."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, stand_in: Callable[[Tensor, Any], Tensor]) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.shortcuts = []
        return stand_in(tensor, ctx)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        for shortcut, position in ctx.shortcuts:
            if (part := shortcut.gradient(position)) is not None:
                gradient = part if gradient is None else gradient + part
        return gradient, None


class _Bind(torch.autograd.Function):
    """Makes tensors differentiable. Leaves would do too, but their graph would keep them alive."""

    @staticmethod
    def forward(ctx: Any, _: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensor.detach() for tensor in tensors)


class Shortcut:
    """One run of a program, and then its backward."""

    def __init__(self, excerpt: Excerpt, origin: Origin, checkpoint: Hooks | None) -> None:
        self._origin = origin
        reads = (read for step in excerpt.steps if step.has_grad for read in step.reads)
        self._watches = {read.value.watch for read in reads if read.value.watch is not None}
        # Inputs first. If nothing else is saved, a checkpoint's second run stops right here.
        self._inputs = [Saved(each, checkpoint) for each in excerpt.inputs] if checkpoint else []
        self._checkpoint = checkpoint
        self._saved: list[Any] | None = []
        self._loaded: dict[int, Tensor] = {}
        self._starts: dict[int, Any] = {}  # The compiled graph's edges, by input.
        self._ends: dict[int, Any] = {}  # And by output.
        self._pass: int | None = None  # Which the next two belong to.
        self._tangents: dict[int, Tensor] = {}
        self._gradients: dict[int, Tensor | None] = {}

    def run(self, program: Program, excerpt: Excerpt) -> list[Tensor]:
        inputs, kept, loaded = list(excerpt.inputs), [], self._loaded
        positions = [position for position, each in enumerate(excerpt.entries) if each]

        def pack(tensor: Tensor) -> int:
            kept.append(tensor.detach())
            return len(kept) - 1

        with torch.enable_grad(), saved_tensors_hooks(pack, loaded.pop), reading(inputs):
            root = torch.empty(0, requires_grad=True)
            bound = _Bind.apply(root, *(inputs[position] for position in positions))
            for position, tensor in zip(positions, bound, strict=True):
                inputs[position], self._starts[position] = tensor, get_gradient_edge(tensor)
            outputs = program(excerpt, inputs)
            self._ends = {i: get_gradient_edge(t) for i, t in enumerate(outputs) if t.requires_grad}
        self._save(kept, excerpt.inputs, outputs)
        kept.clear()
        for position in positions:
            for entry in excerpt.entries[position]:
                entry.shortcuts.append((self, position))
        # So that every tangent has arrived, and FSDP has gathered the weights again.
        _engine.run_last([entry for entries in excerpt.entries for entry in entries])
        return [output.detach() for output in outputs]

    def _save(self, kept: list[Tensor], inputs: list[Tensor], outputs: Sequence[Tensor]) -> None:
        owners = {_storages.storage_id(tensor): index for index, tensor in enumerate(inputs)}
        returned = set(map(_storages.storage_id, outputs))
        self._saved = []
        for tensor in kept:
            storage = _storages.storage_id(tensor)
            owner = owners.get(storage)
            if owner is not None and self._checkpoint and tensor.dtype == inputs[owner].dtype:
                offset = tensor.storage_offset() - inputs[owner].storage_offset()
                self._saved.append((owner, tensor.shape, tensor.stride(), offset))
                continue
            if owner is not None and tensor.dtype == inputs[owner].dtype:
                # A view that Inductor has made does not share its base's version.
                tensor = inputs[owner].as_strided(
                    tensor.shape, tensor.stride(), tensor.storage_offset()
                )
            # The user may write to a result.
            self._saved.append(
                Saved(tensor.clone() if storage in returned else tensor, self._checkpoint)
            )

    def begin_at(self, index: int, result: Hollow) -> None:
        if index in self._ends and result.grad_fn is not None:
            result.grad_fn.register_prehook(functools.partial(self._take, index, result.output_nr))
            if result._watch is not None:
                result._watch.own_hooks += 1

    def _take(self, index: int, slot: int, tangents: Sequence[Tensor | None]) -> Any:
        if (tangent := tangents[slot]) is None:
            return None
        if watch := next((each for each in self._watches if each.is_watched()), None):
            return self._origin.tell_whole(WATCHED, watch.place)
        if torch.is_grad_enabled():
            return self._origin.tell_whole(_SECOND_ORDER)
        if self._saved is None:
            return self._origin.tell_whole(_LATE)
        if self._pass != _engine.backward_pass():
            self._clear()
            self._pass = _engine.backward_pass()
            _engine.after_backward(self._clear)
        self._tangents[index] = tangent
        return (*tangents[:slot], None, *tangents[slot + 1 :])

    def _clear(self) -> None:
        self._tangents.clear()
        self._gradients.clear()

    def gradient(self, position: int) -> Tensor | None:
        """What an input has not been given yet."""
        if self._pass != _engine.backward_pass():
            return None
        if self._tangents:
            for each, new in zip(self._starts, self._backward(), strict=True):
                old = self._gradients.get(each)
                self._gradients[each] = new if old is None else old if new is None else old + new
        return self._gradients.pop(position, None)

    def _load(self) -> None:
        owners = {each[0] for each in self._saved or () if isinstance(each, tuple)}
        inputs = {owner: self._inputs[owner].load() for owner in owners}
        for index, each in enumerate(self._saved or ()):
            if isinstance(each, Saved):
                self._loaded[index] = each.load()
            else:
                base = inputs[each[0]]
                self._loaded[index] = base.as_strided(*each[1:3], base.storage_offset() + each[3])

    def _backward(self) -> Sequence[Tensor | None]:
        self._load()
        if not (retains := _engine.retains_graph()):
            self._saved, self._inputs = None, []
        tangents, self._tangents = self._tangents, {}
        unit = _segments.as_one_unit() if retains else contextlib.nullcontext()
        with at_top_level(), unit, reading(self._loaded.values()):
            return torch.autograd.grad(
                [self._ends[index] for index in tangents],
                list(self._starts.values()),
                list(tangents.values()),
                retain_graph=retains,
                allow_unused=True,
            )
