"""Running our own code from within an op, a mode or a backward pass."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def without_autocast() -> Any:
    """On any device, and for less of the host's time than `torch.autocast` takes."""
    return torch._C._DisableAutocast()


@contextlib.contextmanager
def at_top_level() -> Iterator[None]:
    """Leaves whatever op, mode and context the caller is in. Gradients are off."""
    from torch.utils._python_dispatch import _disable_current_modes

    keys = torch._C.DispatchKey
    with (
        torch.inference_mode(False),
        torch._C._ForceDispatchKeyGuard(
            torch._C.DispatchKeySet(keys.BackendSelect).add(keys.ADInplaceOrView),
            torch._C.DispatchKeySet(keys.Undefined),
        ),
        without_autocast(),
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch.no_grad(),
    ):
        yield
