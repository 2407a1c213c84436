"""Gives buffers their data: small ones by a chunked graph, and otherwise op by op."""

import collections
import contextlib
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from .._telling import Place
from .._torch._engine import Hooks, backward_pass
from .._torch._top_level import at_top_level
from ._buffers import Buffer, Group, Hollow, stop_waiting, waiting
from ._deferral import Origin
from ._excerpt import Excerpt
from ._operands import ModifiedError, reading
from ._picks import Pick, correction, has_picks
from ._programs import program_for
from ._record import Read, Step, history, operands_of
from ._shortcut import WATCHED, Shortcut

_LOCK = threading.RLock()
_TOO_OFTEN = (
    "it is read piece by piece, and each read would compute it again. Index it once, with a "
    "tensor, or clone() the slice that you need and read that."
)


def _replay(steps: Sequence[Step], wanted: Sequence[Read] = ()) -> list[Tensor]:
    """Runs the steps as eager mode would have, and fills every buffer that they complete."""
    values = {(operand, 0): operand.read(place) for operand, place in operands_of(steps).items()}
    env: dict[Any, Tensor] = dict(values)
    uses = collections.Counter(read.value.key() for step in steps for read in step.reads)
    uses.update(read.value.key() for read in wanted)
    included, completed = {None, *steps}, []

    def resolved(arg: Any) -> Any:
        return env[arg.value.key()] if type(arg) is Read else arg

    for step in steps:
        args, kwargs = step.call(resolved)
        with reading(values.values()):
            result = step.op(*args, **kwargs)
        results = [result] if isinstance(result, Tensor) else list(result)
        for index, (spec, reference) in enumerate(zip(step.specs, step.buffers, strict=True)):
            results[index] = spec.fitted(results[index])
            if (buffer := reference()) is not None and buffer.last_write in included:
                completed.append((buffer, results[index]))
        env |= {(step, index): each for index, each in enumerate(results) if uses[step, index]}
        del args, kwargs, result, results
        for read in step.reads:
            uses[read.value.key()] -= 1
            if not uses[read.value.key()]:
                del env[read.value.key()]
    for buffer, data in completed:
        buffer.fill(data)
    for group in {buffer.group.top() for buffer, _ in completed if buffer.floor}:
        _correct_picks(group)
    return [env[read.value.key()] for read in wanted]


def _correct_picks(group: Group) -> None:
    """Once a large value exists whole, nothing records what meets it."""
    picks = [(pick, data) for pick in group.picks if (data := pick.data()) is not None]
    recipes, group.picks = [pick.recipe for pick, _ in picks], []
    with contextlib.suppress(ModifiedError):
        for (pick, data), new in zip(picks, _replay(history(recipes), recipes), strict=True):
            data.add_(correction(data, pick.given, new))


def _origin_of(steps: Iterable[Step]) -> Origin | None:
    """None if no value among them is large, masks aside."""
    return next((step.origin for step in steps if step.origin is not None), None)


def _tell_whole(steps: Sequence[Step], cause: str | None, place: Place | None = None) -> None:
    """With no cause, the user knows already."""
    origins = list(dict.fromkeys(step.origin for step in steps if step.origin is not None))
    if cause is not None and origins:
        origins[0].tell_whole(cause, place)
    for origin in origins:
        origin.is_told = True


def _is_read_too_often(steps: Sequence[Step], origin: Origin) -> bool:
    """Counts this time in."""
    readers = (step for step in steps if not step.op.is_view and step.specs)
    slivers = len({read.value.key() for step in readers for read in step.reads if read.is_sliver})
    origin.repeats += max(slivers, origin.policy.repeats_per_slicing) if slivers else 1
    return origin.repeats > origin.policy.most_repeats


def _run(buffers: Sequence[Buffer], hooks: Hooks | None) -> list[Tensor]:
    """Computes buffers together, in chunks if that pays."""
    outputs = [buffer.read() for buffer in buffers]
    tensors = [buffer.base_tensor() for buffer in buffers]
    wants_gradient = [
        tensor is not None and buffer.base.is_tracked and tensor.grad_fn is not None
        for buffer, tensor in zip(buffers, tensors, strict=True)
    ]
    excerpt = Excerpt(outputs, wants_gradient)
    steps = excerpt.steps
    if not excerpt.largest:
        return _replay(steps, outputs)
    origin = _origin_of(steps) or buffers[0].origin
    watches = (read.value.watch for step in steps if step.has_grad for read in step.reads)
    if watch := next((each for each in watches if each and each.is_watched()), None):
        _tell_whole(steps, WATCHED, watch.place)
        return _replay(steps, outputs)
    if _is_read_too_often(steps, origin):
        _tell_whole(steps, _TOO_OFTEN)
        # Also what this excerpt does not need, so that later reads find it.
        large = [each for each in waiting() if each.floor and each.origin is origin]
        return _replay(history([*outputs, *(each.read() for each in large)]), outputs)
    deferral = origin.deferral
    program = program_for(excerpt, deferral)
    if program.obstacle is not None and program.is_too_small and deferral.widest is None:
        # A function has many values. That one of them is too small is news only if all are.
        deferral.obstacle = "chunking the function's values would not lower the peak enough to pay."
        _tell_whole(steps, None)
    elif program.obstacle is not None or program.run is None:
        _tell_whole(steps, program.obstacle, origin.place)
    else:
        deferral.has_outcome = True
    if program.run is None:
        return _replay(steps, outputs)
    if any(excerpt.entries):
        # A checkpoint would miss, in its second run, what is saved for a record from outside it.
        checkpoint = hooks if hooks is not None and hooks == origin.checkpoint else None
        shortcut = Shortcut(excerpt, origin, checkpoint)
        results: Sequence[Tensor] = shortcut.run(program, excerpt)
        for index, tensor in enumerate(tensors):
            if tensor is not None and wants_gradient[index]:
                shortcut.begin_at(index, tensor)
    else:
        with reading(excerpt.inputs):
            results = program(excerpt, excerpt.inputs)
    results = [each.base.spec.fitted(data) for each, data in zip(buffers, results, strict=True)]
    group = buffers[0].group.top()
    may_meet = any(each.floor and each not in buffers for each in _waiting_beside(buffers[0]))
    keeps_picks = may_meet and has_picks(steps)
    for buffer, data in zip(buffers, results, strict=True):
        buffer.fill(data)
        if keeps_picks and data.is_floating_point() and not data.storage_offset():
            group.picks.append(Pick(buffer.read(), data))
    # Or else a weight that FSDP frees would stay until backward.
    needed = operands_of(history(buffer.read() for buffer in waiting()))
    for operand in excerpt.positions:
        if operand.is_saved and operand not in needed:
            operand.trust()
    return results


def _waiting_beside(buffer: Buffer) -> list[Buffer]:
    group = buffer.group.top()
    return [each for each in waiting() if each.group.top() is group]


def _with_neighbours(buffer: Buffer) -> list[Buffer]:
    found = [each for each in _waiting_beside(buffer) if not each.floor]
    return found if buffer in found else [*found, buffer]


def _is_end_of_larger(buffer: Buffer, left: Sequence[Buffer], steps: Sequence[Step]) -> bool:
    """Whether all that is `left` of its record is far smaller than what it is made from."""
    large = [each for each in left if each.floor]
    if buffer not in large or any(each.is_mask for each in large) or buffer.group.top().picks:
        return False
    # Once its own backward pass has begun, that goes op by op. A checkpoint records anew.
    if backward_pass() != buffer.origin.backward_pass:
        return False
    most = buffer.origin.policy.shrinkage * max(each.base.spec.nbytes() for each in large)
    return any(step.large_bytes > most for step in steps)


def _fill_large(buffer: Buffer, hooks: Hooks | None, cause: str | None) -> None:
    steps, left = history([buffer.read()]), _waiting_beside(buffer)
    if not _is_end_of_larger(buffer, left, steps):
        _tell_whole(steps, cause)
        _replay(steps)
        return
    if cause is None:
        _tell_whole(steps, None)
    _run(left, hooks)


def fill(tensor: Hollow, hooks: Hooks | None, cause: str | None) -> None:
    """`hooks` are the user's for saved tensors. `cause` is for the warning, should it be large."""
    with _LOCK, at_top_level():
        if (buffer := tensor._buffer) is None:
            return
        if (operand := buffer.base.operand) is not None:
            buffer.fill(operand.read(buffer.origin.place))
        elif buffer.floor:
            _fill_large(buffer, hooks, cause)
        else:
            _run(_with_neighbours(buffer), hooks)


def is_sliver(tensor: Hollow) -> bool:
    """Whether it is a small view of a large buffer."""
    buffer = tensor._buffer
    return buffer is not None and buffer.floor > 0 and not buffer.is_large(tensor._value)


def copy_of_sliver(tensor: Hollow, hooks: Hooks | None) -> Tensor:
    with _LOCK, at_top_level():
        assert tensor._buffer is not None
        return _run([tensor._buffer.copy(tensor._value)], hooks)[0]


def settle(hooks: Hooks | None, is_final: bool) -> None:
    """Computes the small results that wait. Unless `is_final`, only where no more can follow."""
    if not (buffers := waiting()):
        return
    groups: dict[object, list[Buffer]] = {}
    for buffer in buffers:
        groups.setdefault(buffer.group.top(), []).append(buffer)
    for members in groups.values():
        small = [each for each in members if not each.floor]
        if small and (is_final or all(each.is_mask for each in members if each.floor)):
            # An error is raised once, or else only for whoever reads the result.
            stop_waiting(small)
            with _LOCK, at_top_level(), contextlib.suppress(ModifiedError):
                _run(small, hooks)


def settle_masks() -> None:
    for buffer in waiting():
        if buffer.is_mask:
            with _LOCK, at_top_level():
                _replay(history([buffer.read()]))
