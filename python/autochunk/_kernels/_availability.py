"""Where kernels can run."""

import importlib.util
import os

import torch
from torch import Tensor, fx

from .._torch import _options

# The first error in building one, after which graphs get loops instead.
failures: list[str] = []


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def _runs_kernels(device: torch.device) -> bool:
    if is_interpreted():
        return device.type in ("cpu", "cuda")
    if device.type != "cuda" or torch.version.hip or not torch.cuda.is_available():
        return False
    return torch.cuda.get_device_capability(device) >= (8, 0)


def state() -> str:
    """What `flags` depends on, besides the graph and Inductor's options."""
    return f"{is_interpreted()} {bool(failures)}"


def flags(graph: fx.Graph) -> list[str]:
    """For the core. Kernels keep float32 between ops, which Inductor can be told not to."""
    values = (node.meta.get("val") for node in graph.nodes)
    devices = dict.fromkeys(value.device for value in values if isinstance(value, Tensor))
    device = next(filter(_runs_kernels, devices), None)
    if device is None or failures or importlib.util.find_spec("triton") is None:
        return []
    return [] if _options.rounds_each_op() else ["--kernels", f"--kernel-device={device}"]
