"""Reading an object's attributes within traced code.

PyTorch 2.11 cannot trace a walk over the __dict__ of an object that the traced code has made.
"""

import contextlib
from typing import Any

import torch

from .._versions import MOVED

_TRACES_VARS = bool(torch.__version__ >= "2.14")


def _list_names(context: Any) -> None:
    """Runs while Dynamo traces `attributes`, and adds a tuple of names to its `found`."""
    with contextlib.suppress(*MOVED):
        from torch._dynamo.variables import ConstantVariable

        tx = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        value, found = tx.symbolic_locals["value"].realize(), tx.symbolic_locals["found"]
        if value.source is None:
            stored = tx.output.side_effects.store_attr_mutations.get(value, {})
            names = (*stored, *getattr(value, "dynamic_attributes", ()))
            found.call_method(tx, "append", [ConstantVariable.create(names)], {})


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _has_dict(kind: type) -> bool:
    """To PyTorch 2.11's `hasattr`, a named tuple has one."""
    return kind.__dictoffset__ != 0


def attributes(value: Any) -> dict[str, Any]:
    """What its __dict__ holds, and maybe its slots too."""
    found: list[tuple[str, ...]] = []
    if not _has_dict(type(value)):
        return {}
    if not _TRACES_VARS and torch.compiler.is_compiling():
        torch._dynamo.comptime.comptime(_list_names)
    if not found:
        return dict(value.__dict__)
    held = {}
    for name in found[0]:
        if hasattr(value, name):
            held[name] = getattr(value, name)
    return held
