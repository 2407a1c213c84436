"""Inductor's passes, options and caches."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, fx

from ._dynamo import dynamo_backend
from ._graphs import flat_results

if TYPE_CHECKING:
    from torch._inductor.custom_graph_pass import CustomGraphPass
else:
    try:
        from torch._inductor.custom_graph_pass import CustomGraphPass
    except ImportError:
        CustomGraphPass = object  # `check_pass_interface` says so.

__all__ = ["CustomGraphPass"]


def fuse_plain_attention(graph: fx.Graph) -> None:
    """Runs Inductor's attention patterns now, which it would run after our pass.

    What they turn into a flash kernel has no large value left to chunk.
    """
    from torch._inductor import config as inductor_config
    from torch._inductor.fx_passes import joint_graph, post_grad
    from torch._inductor.pattern_matcher import PatternMatcherPass, stable_topological_sort

    products = graph.find_nodes(op="call_function", target=torch.ops.aten.bmm.default)
    if len(products) < 2 or not inductor_config.pattern_matcher:
        return
    attention = PatternMatcherPass()
    for key, entries in joint_graph.patterns.patterns.items():
        # PyTorch 2.11 does not name them. There they are the ones that end in a view.
        unnamed = "sfdp" if key[1] is torch.ops.aten.view.default else ""
        attention.patterns[key] = [
            entry for entry in entries if "sfdp" in (getattr(entry, "pattern_name", unnamed) or "")
        ]
    post_grad.remove_noop_ops(graph)
    if inductor_config.joint_graph_constant_folding and graph.owning_module is not None:
        joint_graph.constant_fold_uniform_value(graph.owning_module)
    joint_graph.early_patterns.apply(graph)
    if attention.apply(graph):
        stable_topological_sort(graph)


def inductor_options(mode: str | None, options: dict[str, Any], dynamic: bool | None) -> Any:
    """Expands a mode, and checks options, as torch.compile does."""
    return torch._TorchCompileInductorWrapper(mode, options, dynamic).config


def needs_decomposing(target: Any) -> bool:
    """Inductor has done that by the time of our pass, and fails on such an op afterwards."""
    from torch._inductor import decomposition, lowering

    return target in decomposition.select_decomp_table() and target not in lowering.lowerings


def configured_joint_pass() -> Any:
    from torch._inductor import config

    return config.joint_custom_pre_pass


def is_lowering() -> bool:
    """Whether Inductor is at a node, whose operands then have their final strides."""
    from torch._inductor.virtualized import V

    return isinstance(V.current_node, fx.Node)


def settle_triton_cache() -> None:
    """Moves Triton's cache into Inductor's, as Inductor does once it builds a kernel."""
    from torch._inductor.runtime.cache_dir_utils import triton_cache_dir

    os.environ.setdefault("TRITON_CACHE_DIR", triton_cache_dir(torch.cuda.current_device()))


def runs_without_python() -> bool:
    """Whether the graph is to be replayed as a CUDA graph, or called from C++."""
    from torch._inductor import config

    return bool(config.cpp_wrapper or (config.triton.cudagraphs and torch.cuda.is_available()))


def configured(names: Iterable[str]) -> dict[str, Any]:
    from torch._inductor import config

    return {name: getattr(config, name) for name in names}


def configuring(options: dict[str, Any]) -> Any:
    from torch._inductor import config

    return config.patch(options)


def check_pass_interface() -> None:
    pass


def runs_joint_passes(options: dict[str, Any]) -> bool:
    from torch._inductor import config

    name = "use_joint_graph_passes"
    return bool(options.get(name, getattr(config, name, True)))


def reset_inductor(options: dict[str, Any]) -> None:
    """Frees the CUDA graphs, as torch.compiler.reset has Inductor's own backend do."""
    torch._TorchCompileInductorWrapper(None, options, None).reset()


def run_inductor(module: fx.GraphModule, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    # By its public name, which stays when the function behind it moves.
    return dynamo_backend("inductor")(module, inputs, config_patches=options)


def _has_gaps(value: object) -> bool:
    """Whether it is a small view that spans much more storage, like a column of the logits."""
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested:
        return False
    if not all(isinstance(each, int) for each in (*value.shape, *value.stride())):
        return False
    return (
        sum((n - 1) * step for n, step in zip(value.shape, value.stride(), strict=True))
        > 2 * value.numel()
    )


def dense_tangents(module: fx.GraphModule) -> Any:
    """Within this context, the tangent of an output with gaps does not get the same gaps."""
    outputs = module.graph.output_node().all_input_nodes
    if not any(_has_gaps(node.meta.get("example_value")) for node in outputs):
        return contextlib.nullcontext()
    return torch._functorch.config.patch(guess_tangent_strides_as_outputs=False)


def forget_gaps(output: fx.Node, before: Sequence[Any]) -> None:
    """Keeps Inductor from spreading a new result out as the view that it replaces was."""
    strides = output.meta.get("original_output_strides")
    for index, (old, new) in enumerate(zip(before, flat_results(output), strict=True)):
        if strides and old is not new and _has_gaps(old.meta["val"]):
            strides[index] = new.meta["val"].stride()


def bypass_autograd_cache() -> None:
    """Raises, as that cache expects, if it is the one that is asking for a key.

    A hit there would skip the pass, and with it the report, its warnings and `strict`.
    Inductor's own cache, which saves the time that matters, is not affected.
    """
    from torch._functorch._aot_autograd import autograd_cache

    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_name != "compile_fx_inner":
        if frame.f_code.co_filename == autograd_cache.__file__ and "key" in frame.f_code.co_name:
            raise autograd_cache.BypassAOTAutogradCache("autochunk reports on each compilation")
        frame = frame.f_back


def donated_buffers() -> list[int]:
    """The saved tensors that the backward graph which is being compiled may overwrite.

    Inductor's cache key leaves them out. With `retain_graph=True` there are none, and it would
    still get the code that was compiled for an ordinary backward.
    """
    from torch._inductor.utils import get_donated_idxs

    return get_donated_idxs() or []
