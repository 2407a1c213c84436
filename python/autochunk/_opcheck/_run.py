"""autochunk.opcheck"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _rules
from .._torch import _ops
from ._call import Call, NotApplicable, OpCheckError
from ._checks import CHECKS

__all__ = ["OpCheckError", "opcheck"]

_REPRO = '''"""Repeats a failed check. Its arguments are further modules to import for the op."""

import importlib
import sys
from pathlib import Path

import torch

import autochunk

for module in [*{modules!r}, *sys.argv[1:]]:
    importlib.import_module(module)
op = torch.ops
for name in {name!r}.split("."):
    op = getattr(op, name)
{rule}args, kwargs = torch.load(Path(__file__).with_suffix(".pt"))
autochunk.opcheck(op, args, kwargs, checks={check!r})
'''


def check_names(checks: str | Sequence[str] | None) -> list[str]:
    """A name may leave out `_static` or `_dynamic`, and then means both."""
    if checks is None:
        return list(CHECKS)
    chosen = set()
    for given in [checks] if isinstance(checks, str) else checks:
        found = CHECKS.keys() & {given, f"{given}_static", f"{given}_dynamic"}
        if not found:
            raise ValueError(f"there is no check {given!r}; there are {', '.join(CHECKS)}")
        chosen |= found
    return [name for name in CHECKS if name in chosen]


def _write_repro(call: Call, check: str, directory: str | os.PathLike[str]) -> Path:
    folder = Path(directory).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / f"{str(call.op).replace('.', '_')}_{check}.py"
    torch.save((call.args, call.kwargs), script.with_suffix(".pt"))
    module, rule = _ops.defining_module(call.op), _rules.rule_of(call.op)
    text = _REPRO.format(
        modules=[] if module in (None, "__main__") else [module],
        name=str(call.op),
        rule=f"autochunk.register_rule(op, {rule.axes!r}, linear={rule.linear!r})\n"
        if rule
        else "",
        check=check,
    )
    script.write_text(text, encoding="utf-8")
    return script


def run_check(
    call: Call, check: str, repro_dir: str | os.PathLike[str] | None
) -> str | OpCheckError:
    devices = {t.device.index for t in call.tensors if t.is_cuda}
    try:
        with torch.random.fork_rng(devices), torch.enable_grad():
            CHECKS[check](call)
    except NotApplicable as reason:
        return f"not applicable: {reason}"
    except Exception as cause:
        detail = (
            str(cause) if isinstance(cause, OpCheckError) else f"{type(cause).__name__}: {cause}"
        )
        if repro_dir is not None:
            script = shlex.quote(str(_write_repro(call, check, repro_dir)))
            detail += f"\nto repeat it: python {script}"
        error = OpCheckError(f"{call.op} fails {check}: {detail}")
        error.__cause__ = None if isinstance(cause, OpCheckError) else cause
        return error
    return "passed"


def opcheck(
    op: object,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    checks: str | Sequence[str] | None = None,
    raise_exception: bool = True,
    repro_dir: str | os.PathLike[str] | None = None,
) -> dict[str, str | OpCheckError]:
    """Tests an op, and the rule that it has, on one call. The arguments stay as they are.

    Give it small tensors whose dims differ in size, and let some require gradients.

    Args:
        op: As for `register_rule`, or one of PyTorch's.
        checks: Some of schema, fake_tensor, chunking_static, chunking_dynamic, linearity,
            autograd_registration, gradient, compiled_static and compiled_dynamic. By default all.
        raise_exception: Whether to raise the first OpCheckError, rather than go on.
        repro_dir: Where to write a script and its inputs for each check that fails.

    Returns:
        For each check "passed", "not applicable: ..." or its OpCheckError.
    """
    if not isinstance(args, list | tuple):
        raise TypeError("`args` must be a tuple of the op's arguments")
    names = check_names(checks)
    overload = _ops.resolve(op, args, kwargs or {})
    call = Call(overload, *_ops.normalized(overload, args, kwargs or {})).copy()
    # If the call itself is wrong, that is not for a check to report.
    call.detached()()
    table: dict[str, str | OpCheckError] = {}
    for name in names:
        table[name] = outcome = run_check(call, name, repro_dir)
        if raise_exception and isinstance(outcome, OpCheckError):
            raise outcome
    return table
