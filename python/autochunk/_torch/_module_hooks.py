"""One pair of hooks on a module, which can be found again without a handle."""

from typing import Any

import torch

# One for all modules, so that compiled layers still share their code. PyTorch's count from 0.
_HOOK_KEY = -1


def hook_module(module: torch.nn.Module, before: Any, after: Any) -> None:
    """Innermost of its hooks. `before` also gets keywords, and `after` runs on errors too."""
    module._forward_pre_hooks[_HOOK_KEY] = before
    module._forward_pre_hooks_with_kwargs[_HOOK_KEY] = True
    module._forward_hooks[_HOOK_KEY] = after
    module._forward_hooks.move_to_end(_HOOK_KEY, last=False)  # type: ignore[attr-defined]
    module._forward_hooks_always_called[_HOOK_KEY] = True


def module_hook(module: torch.nn.Module) -> Any:
    """The `before` of `hook_module`, or None."""
    return vars(module).get("_forward_pre_hooks", {}).get(_HOOK_KEY)


def unhook_module(module: torch.nn.Module) -> None:
    for name in ("pre_hooks", "pre_hooks_with_kwargs", "hooks", "hooks_always_called"):
        getattr(module, f"_forward_{name}").pop(_HOOK_KEY, None)
