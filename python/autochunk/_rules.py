"""autochunk.register_rule"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from . import _core
from ._torch import _ops
from ._torch._ops import Op
from ._versions import tolerating


@dataclass(frozen=True)
class Rule:
    axes: str
    linear: tuple[tuple[int, ...], ...]

    def flag(self, op: str) -> str:
        sets = " ".join("{" + ", ".join(map(str, each)) + "}" for each in self.linear)
        return f"--rule={op} | {self.axes}" + (f" | linear in {sets}" if sets else "")


_registered: dict[str, Rule] = {}  # By overload.


def flags() -> list[str]:
    """All rules, for the core."""
    return [rule.flag(op) for op, rule in sorted(_registered.items())]


def rule_of(op: Op) -> Rule | None:
    return _registered.get(str(op))


def _why_not(op: Op) -> str | None:
    if _ops.written_parameters(op):
        return "writes to an argument"
    if _ops.aliased_parameters(op):
        return "returns a view"
    return "draws random numbers" if torch.Tag.nondeterministic_seeded in op.tags else None


def _positions(op: Op, arguments: int | str | Sequence[int | str]) -> tuple[int, ...]:
    names = _ops.parameter_names(op)[: _ops.positional_count(op)]
    given = [arguments] if isinstance(arguments, int | str) else list(arguments)
    for each in given:
        if each not in names and each not in range(len(names)):
            raise ValueError(f"{op} has no positional argument {each!r}; it has {', '.join(names)}")
    return tuple(names.index(each) if isinstance(each, str) else each for each in given)


def register_rule(
    op: object, axes: str, *, linear: Sequence[int | str | Sequence[int | str]] = ()
) -> None:
    """Lets an op of your own run in chunks, in all that is compiled from now on.

    A wrong rule gives wrong results, so test it with `autochunk.opcheck`.

    Args:
        op: `torch.ops.mylib.f`, one overload of it, or what `torch.library.custom_op` or
            `triton_op` returns. It must have no effects. A later rule replaces an earlier one.
        axes: As for einsum, "mk,kn->mn": a group for each tensor argument and each result. A
            letter that a result lacks is summed over, "_" is a dim that the op needs whole, and
            "..." stands for leading dims.
        linear: The sets of arguments, by name or position, that can carry a scalar factor
            together: `[0, 1]` for a product, `[(0, 1)]` for a sum.
    """
    found = _ops.overloads(op)
    pure = [each for each in found if _why_not(each) is None]
    if not pure:
        raise ValueError(f"{found[0]} {_why_not(found[0])}, so it cannot run in chunks")
    if not isinstance(axes, str) or "|" in axes:
        raise ValueError(f'expected axes like "mk,kn->mn", not {axes!r}')
    sets = [linear] if isinstance(linear, int | str) else linear
    rules = {str(each): Rule(axes, tuple(_positions(each, one) for one in sets)) for each in pure}
    try:
        _core.check_flags(tuple(rule.flag(name) for name, rule in rules.items()))
    except ValueError as error:
        raise ValueError(str(error).partition("; see ")[0]) from None
    _registered.update(rules)
    with tolerating("a triton_op may not be chunked"):
        for each in pure:
            _ops.keep_whole_in_graphs(each)
