"""What an ATen op is like, and what its results will look like."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _rules
from .._torch import _eager, _ops, _storages
from .._torch._ops import Op
from ._record import Spec, leaves

aten = torch.ops.aten

# They are the same memory as their operand, which is a temporary, but no view to autograd.
_RENAMES = (aten._unsafe_view.default,)
# Libraries run these at full speed. On a small value, they are the program going on.
_HEAVY = ("mm", "bmm", "addmm", "baddbmm", "convolution", "_scaled_dot_product")


class Traits(NamedTuple):
    is_recordable: bool
    is_view: bool
    writes: bool  # To its first argument, if it is recordable.
    is_heavy: bool
    reads_only_shape: bool
    is_composite: bool


@functools.cache
def _traits(op: Op, has_rule: bool) -> Traits:
    name, written = op.overloadpacket.__name__, _ops.written_parameters(op)
    is_pure = op.namespace == "aten" or has_rule
    barred = {torch.Tag.nondeterministic_seeded, torch.Tag.inplace_view}
    return Traits(
        is_recordable=is_pure
        and barred.isdisjoint(op.tags)
        and written <= {"self"}
        and not any(word in name for word in ("empty", "as_strided", "_neg_view", "_foreach")),
        is_view=op.is_view,
        writes=bool(written),
        is_heavy=name.startswith(_HEAVY),
        reads_only_shape=op.namespace == "aten" and (name.endswith("_like") or name[:4] == "new_"),
        is_composite=_eager.is_composite(op),
    )


def traits(op: Op) -> Traits:
    return _traits(op, op.namespace != "aten" and _rules.rule_of(op) is not None)


class Results(NamedTuple):
    specs: tuple[Spec, ...]
    container: type | None  # None for a single tensor.


def frozen(value: Any) -> Any:
    """An argument, with a Spec for each tensor, as a key in which 1, 1.0 and True differ."""
    kind = type(value)
    if kind is list or kind is tuple:
        return (list, *map(frozen, value))
    return kind, value


def _thawed(value: Any) -> Any:
    if value[0] is list:
        return [_thawed(each) for each in value[1:]]
    if value[0] is not Spec:
        return value[1]
    shape, strides, offset, dtype, device = value[1]
    reach = sum(size * stride for size, stride in zip(shape, strides, strict=True))
    storage = torch.empty(offset + reach + 1, dtype=dtype, device=device)
    return storage.as_strided(shape, strides, offset)


@functools.lru_cache(maxsize=8192)
def results(op: Op, args: Any, names: tuple[str, ...], _default: torch.dtype) -> Results | None:
    """None if it takes data to tell, or the call is wrong, or a record could not express it.

    `args` are `frozen`, and the last of them go by `names`.
    """
    with _eager.without_data():
        try:
            given = _thawed(args)
            count = len(given) - len(names)
            result = op(*given[:count], **dict(zip(names, given[count:], strict=True)))
        except Exception:
            return None
        outputs = result if isinstance(result, list | tuple) else [result]
        inputs = leaves(given, Tensor)
        storages = set(map(_storages.storage_id, inputs))
        may_alias = op.is_view or traits(op).writes or op in _RENAMES
        for output in outputs:
            if not isinstance(output, Tensor) or output.layout != torch.strided:
                return None
            if output.is_complex() or (op.is_view and output.dtype != inputs[0].dtype):
                return None
            if _storages.storage_id(output) in storages and not may_alias:
                return None
        specs = tuple(Spec.of(each, each.storage_offset() if op.is_view else 0) for each in outputs)
    return Results(specs, None if isinstance(result, Tensor) else type(result)) if specs else None
