"""Dynamo's backends, graphs and bytecode."""

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo
from torch import Tensor, fx

from ._attempts import usual_options
from ._graphs import hint


def dynamo_backend(name: str) -> Any:
    return torch._dynamo.lookup_backend(name)


def on_reset(callback: Callable[[], None]) -> None:
    """Has the next torch.compiler.reset call it, as it does a backend's `reset`."""
    backend: Any = types.SimpleNamespace(reset=callback)
    torch._dynamo.eval_frame.cached_backends[id(callback)] = backend


def graph_break(module: fx.GraphModule) -> dict[str, Any] | None:
    """Why Dynamo ended this graph early, if it did, and at which of the user's lines."""
    reason = getattr(module, "compile_subgraph_reason", None)
    if reason is None or not reason.graph_break:
        return None
    found = {"cause": reason.reason.strip().splitlines()[0]}
    for frame in reason.user_stack[-1:]:
        found |= {"file": frame.filename, "line": frame.lineno or 0, "code": frame.line or ""}
    return found


def breaks_at_size(module: fx.GraphModule) -> bool:
    """Whether the graph ends early at an op whose result's size depends on data."""
    found = graph_break(module)
    return found is not None and found["cause"] == "Dynamic shape operator"


def example_inputs(module: fx.GraphModule) -> list[Any]:
    return [node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder")]


@contextlib.contextmanager
def tracing_whole(more_compilations: int = 0) -> Iterator[None]:
    """Keeps Dynamo from leaving code uncompiled where it need not.

    It would for a checkpoint with a Python side effect, which eager mode repeats in backward, and
    for a function that it has compiled too often.
    """
    config: Any = torch._dynamo.config
    changes = {
        "skip_fwd_side_effects_in_bwd_under_checkpoint": True,
        "recompile_limit": config.recompile_limit + more_compilations,
    }
    # `config.patch` defines a class each time, which is too slow for every call.
    before = usual_options() | {name: getattr(config, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(config, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(config, name, value)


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
