"""Dynamo's backends, graphs and bytecode."""

import types
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch import Tensor, fx

from ._graphs import hint


def dynamo_backend(name: str) -> Any:
    return torch._dynamo.lookup_backend(name)


def on_reset(callback: Callable[[], None]) -> None:
    """Has the next torch.compiler.reset call it, as it does a backend's `reset`."""
    backend: Any = types.SimpleNamespace(reset=callback)
    torch._dynamo.eval_frame.cached_backends[id(callback)] = backend


def graph_break(module: fx.GraphModule) -> tuple[str, Any] | None:
    """Why Dynamo ended this graph early, if it did, and the user's frame where."""
    reason = getattr(module, "compile_subgraph_reason", None)
    if reason is None or not reason.graph_break:
        return None
    return reason.reason.strip().splitlines()[0], (reason.user_stack or [None])[-1]


def example_outputs(module: fx.GraphModule) -> list[Any]:
    outputs: Any = module.graph.output_node().args[0]
    return [node.meta["example_value"] for node in outputs]


def example_numel(node: fx.Node) -> int:
    """0 for what is not a tensor, or has a size that depends on data."""
    value = node.meta.get("example_value")
    numel: Any = value.numel() if isinstance(value, Tensor) else 0
    return (numel if isinstance(numel, int) else hint(numel)) or 0


def call_before_returning(code: types.CodeType, name: str) -> types.CodeType:
    """Turns each `return x` into `return name(x)`, where `name` is a global."""
    from torch._dynamo import bytecode_transformation as bytecode

    def edit(instructions: list[Any], _: object) -> None:
        edited = []
        for old in instructions:
            if old.opname != "RETURN_VALUE":
                edited.append(old)
                continue
            call = [bytecode.create_instruction("LOAD_GLOBAL", argval=name)]
            call += [*bytecode.create_rot_n(2), *bytecode.create_call_function(1, True)]
            call.append(bytecode.create_instruction("RETURN_VALUE"))
            edited += bytecode.overwrite_instruction(old, call)
        instructions[:] = edited

    return bytecode.transform_code_object(code, edit)[0]


def backend_failure(error: BaseException) -> BaseException | None:
    """The exception that a backend or a pass raised, which PyTorch wraps."""
    return getattr(error, "inner_exception", None)
