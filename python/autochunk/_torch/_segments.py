"""Compiling a graph that Dynamo has not made, such as a loop's segment, from within an op."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import sympy
import torch
import torch._dynamo
from torch import Tensor, fx

from . import _options
from ._graphs import flat_results
from ._top_level import at_top_level


def compile_lock() -> Any:
    # Without it the rest has moved too, and that is reported.
    frames = getattr(torch._dynamo, "convert_frame", None)
    return getattr(frames, "compile_lock", contextlib.nullcontext())


def global_state() -> Callable[[], bool]:
    """A test of whether all the global state that Dynamo guards on is still as it is now."""
    return torch._C._dynamo.guards.GlobalStateGuard().check


def _state_in_cache_key() -> Any:
    """Some versions of Inductor compile these in, and leave them out of their cache's key."""
    config = torch.compiler.config
    state = f"{torch.get_num_threads()} {torch.get_default_dtype()}"
    return config.patch(cache_key_tag=f"{config.cache_key_tag} {state}")  # type: ignore[attr-defined]


class Tracer:
    """Traces one graph whose first inputs are `variables`, which are symbolic sizes."""

    def __init__(self, hints: Sequence[int]) -> None:
        from torch._dynamo.source import ConstantSource
        from torch._subclasses import FakeTensorMode
        from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

        self._shapes = ShapeEnv()
        self._mode = FakeTensorMode(shape_env=self._shapes)
        symbols = [
            self._shapes.create_symbol(value, ConstantSource(f"v{i}"), DimDynamic.DYNAMIC)
            for i, value in enumerate(hints)
        ]
        self._hints = {s: sympy.Integer(value) for s, value in zip(symbols, hints, strict=True)}
        self.variables: list[Any] = [
            self._shapes.create_symintnode(symbol, hint=int(value))
            for symbol, value in self._hints.items()
        ]

    def fake(self, shape: Sequence[Any], strides: Sequence[Any], like: Tensor) -> Tensor:
        with at_top_level(), self._mode:
            return torch.empty_strided(shape, strides, dtype=like.dtype, device=like.device)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        from torch._guards import TracingContext, tracing

        with at_top_level(), _state_in_cache_key(), tracing(TracingContext(self._mode)):
            yield

    def validity(self) -> Callable[[Sequence[int]], bool]:
        """A test of whether what has been traced holds for other values of the variables."""
        guards, shapes = self._shapes.produce_guards_expression(self.variables), self._shapes
        return lambda values: not guards or shapes.evaluate_guards_expression(guards, values)


class SegmentCompiler(Tracer):
    def __init__(self, hints: Sequence[int], options: Mapping[str, str]) -> None:
        """`options` are Inductor's, as `_options.captured` gave them."""
        super().__init__(hints)
        self._options = options

    def compile(
        self, module: fx.GraphModule, tensors: Sequence[Tensor], store_up_to: int | None
    ) -> tuple[Callable[..., Any], Callable[[Sequence[int]], bool]]:
        """Returns the kernel, and a test of whether it is valid for other variables.

        Intermediates of more than `store_up_to` elements are recomputed rather than stored.
        """
        # A chunk's row is still in cache for a second pass, which has half the exps to compute.
        options: dict[str, Any] = {"online_softmax": False}
        # In PyTorch 2.11, this returns a column's sum without the dim that it should keep.
        options["triton.mix_order_reduction"] = False
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.tracing())
            if store_up_to is not None:
                stack.enter_context(self._storing_only_up_to(store_up_to))
                for kind in ("opcount", "reads", "acc_reads"):
                    options[f"realize_{kind}_threshold"] = 1 << 20
            options = _options.restored(self._options, options)
            kernel = _compile_bare(module, [*self.variables, *tensors], options)
        return kernel, self.validity()

    def _storing_only_up_to(self, limit: int) -> Any:
        # Inductor stores what a pool reads, and on the CPU any exp that is used twice. No option
        # says otherwise.
        from torch._inductor.ir import StorageBox

        def unless_large(original: Callable[..., Any]) -> Callable[..., Any]:
            def method(box: Any, *args: Any, **kwargs: Any) -> Any:
                numel = sympy.sympify(box.get_numel()).xreplace(self._hints)
                is_large = numel.is_number and numel > limit
                return not is_large and original(box, *args, **kwargs)

            return method

        return mock.patch.multiple(
            StorageBox,
            should_realize_on_reuse=unless_large(StorageBox.should_realize_on_reuse),
            realize_hint=unless_large(StorageBox.realize_hint),
        )


def _compile_bare(module: fx.GraphModule, inputs: list[Any], options: dict[str, Any]) -> Any:
    """Without AOTAutograd's wrappers, which cost a chunk more than launching its kernels does."""
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    def arity(graph: fx.Graph) -> tuple[int, int]:
        return len(graph.find_nodes(op="placeholder")), len(flat_results(graph.output_node()))

    wanted, bare = arity(module.graph), []

    def inner(traced: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        is_same = arity(traced.graph) == wanted
        compiled = compile_fx_inner(traced, *args, **kwargs)
        if is_same:
            bare.append(compiled)
        return compiled

    with torch._functorch.config.patch(enable_autograd_cache=False):
        wrapped = compile_fx(module, inputs, inner_compile=inner, config_patches=options)
    return (lambda *args: bare[0](list(args))) if len(bare) == 1 else wrapped


def as_one_unit() -> Any:
    """Backward is compiled with forward, so that its guards are known, and may be run twice."""
    return torch._functorch.config.patch(
        force_non_lazy_backward_lowering=True,
        donated_buffer=False,
        enable_autograd_cache=False,
    )
