"""DDP and FSDP2."""

import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import torch._dynamo
from torch import fx

from .._versions import tolerating


def amend_ddp_splits(
    is_ours: Callable[[object], bool],
    amend: Callable[[fx.Graph, Callable[[fx.Node], int]], dict[fx.Node, int]],
) -> None:
    """From now on, `amend` has the last word on where DDP splits the graphs of our backend."""
    from torch._dynamo.backends.distributed import DDPOptimizer
    from torch.fx.passes import split_module as splitting

    original, plain_split = DDPOptimizer.compile_fn, splitting.split_module

    def compile_fn(optimizer: Any, module: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        backend = None
        with tolerating("DistributedDataParallel may part a large value from its users"):
            backend = optimizer.backend_compile_fn
        for link in ("_torchdynamo_orig_backend", "compiler_fn"):
            backend = getattr(backend, link, backend)
        if not is_ours(backend):
            return original(optimizer, module, *args, **kwargs)

        def split(graph: Any, root: Any, part_of: Any, *rest: Any, **options: Any) -> Any:
            if graph is module:
                part_of = amend(module.graph, part_of).__getitem__
            return plain_split(graph, root, part_of, *rest, **options)

        with mock.patch.object(splitting, "split_module", split):
            return original(optimizer, module, *args, **kwargs)

    DDPOptimizer.compile_fn = compile_fn  # type: ignore[method-assign, assignment]


def share_fsdp_state(module: torch.nn.Module, twin: torch.nn.Module) -> None:
    """fully_shard keeps a module's state in a table beside it."""
    states = sys.modules.get("torch.distributed._composable_state")
    if states is not None and (state := states._get_module_state(module)) not in (None, module):
        states._insert_module_state(twin, state)


def ignores_gradient(hook: object) -> bool:
    """FSDP hooks a module's outputs only to learn that the backward pass has reached them."""
    function = getattr(hook, "func", hook)
    return str(getattr(function, "__module__", "")).startswith("torch.distributed.fsdp.")


def passes_gradient_on(node: object) -> bool:
    """To find unused parameters, DDP sends its outputs through a node that changes nothing."""
    return getattr(node, "_forward_cls", None) is torch.nn.parallel.distributed._DDPSink
