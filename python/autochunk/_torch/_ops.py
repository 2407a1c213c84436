"""Operators, as rules and opcheck need them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

Op = Any  # One overload of an operator.


def overloads(op: object) -> list[Op]:
    """Of `torch.ops.lib.f`, of one overload, or of what `torch.library.custom_op` returns."""
    if isinstance(op, torch._ops.OpOverloadPacket):
        return [getattr(op, name) for name in op.overloads()]
    op = getattr(op, "_opoverload", op)
    if isinstance(op, torch._ops.OpOverload):
        return [op]
    raise TypeError(f"expected an operator, like torch.ops.mylib.f, not {op!r}")


def resolve(op: object, args: Any, kwargs: dict[str, Any]) -> Op:
    """The overload that a call goes to."""
    found = overloads(op)
    if len(found) == 1:
        return found[0]
    name = torch._C._jit_resolve_packet(found[0]._schema.name, *args, **kwargs)
    return getattr(op, name or "default")


def normalized(op: Op, args: Any, kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """With each argument by position if it can be, as a compiled graph has it."""
    positional, keywords = list(args), dict(kwargs)
    for parameter in op._schema.arguments[len(args) :]:
        if parameter.kwarg_only or not keywords:
            break
        positional.append(keywords.pop(parameter.name, parameter.default_value))
    return tuple(positional), keywords


def parameter_names(op: Op) -> list[str]:
    return [parameter.name for parameter in op._schema.arguments]


def positional_count(op: Op) -> int:
    return sum(not parameter.kwarg_only for parameter in op._schema.arguments)


def returns_one_tensor(op: Op) -> bool:
    return [str(result.type) for result in op._schema.returns] == ["Tensor"]


def written_parameters(op: Op) -> set[str]:
    return {p.name for p in op._schema.arguments if p.alias_info and p.alias_info.is_write}


def aliased_parameters(op: Op) -> set[str]:
    """Those whose storage the schema lets a result share."""
    if not any(result.alias_info for result in op._schema.returns):
        return set()
    return {parameter.name for parameter in op._schema.arguments if parameter.alias_info}


def defining_module(op: Op) -> str | None:
    from torch._library import custom_ops

    definition = custom_ops.OPDEFS.get(op.name())
    return None if definition is None else str(definition._init_fn.__module__)


def keep_whole_in_graphs(op: Op) -> None:
    """Stops torch.compile from writing a `triton_op` out as its kernels, before our pass."""
    from torch._library import simple_registry, triton
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    if op.name() in getattr(triton, "triton_ops_to_kernels", ()):
        rules = simple_registry.singleton.find(op.name()).torch_dispatch_rules
        rules._data[FunctionalTensorMode] = lambda mode, *call: mode.__torch_dispatch__(*call)


def tensors_in(value: object) -> list[Tensor]:
    from torch.utils import _pytree

    return [leaf for leaf in _pytree.tree_leaves(value) if isinstance(leaf, Tensor)]


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    from torch.utils import _pytree

    return _pytree.tree_map_only(Tensor, function, value)


def run_symbolic(op: Op, args: Any, kwargs: dict[str, Any]) -> Any:
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    mode = FakeTensorMode(shape_env=ShapeEnv())
    mode.allow_fallback_kernels = False
    args, kwargs = map_tensors(
        lambda tensor: mode.from_tensor(tensor.detach(), static_shapes=False), (args, kwargs)
    )
    with mode:
        return op(*args, **kwargs)


@contextlib.contextmanager
def watching(see: Callable[[Op, Any, dict[str, Any]], None]) -> Iterator[None]:
    """Calls `see` before each operator that runs on real tensors, maybe twice."""
    from torch.utils._python_dispatch import TorchDispatchMode

    def tell(op: object, args: Any, kwargs: dict[str, Any]) -> None:
        is_op = isinstance(op, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
        kinds = {type(tensor) for tensor in tensors_in((args, kwargs))}
        if is_op and kinds <= {Tensor, torch.nn.Parameter}:
            with (
                torch._C.DisableTorchFunction(),
                torch.utils._python_dispatch._disable_current_modes(),
            ):
                see(resolve(op, args, kwargs), args, kwargs)

    # The first misses what a backward calls, and the second an op that is made of others.
    class Above(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if not torch.compiler.is_compiling():
                tell(op, args, kwargs or {})
            return op(*args, **(kwargs or {}))

    class Below(TorchDispatchMode):
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            tell(op, args, kwargs or {})
            return op(*args, **(kwargs or {}))

    with Above(), Below():
        yield
