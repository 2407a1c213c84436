"""Hooks that make a scope of each module in a model.

One around the whole model would not do: wrappers call `forward` directly, and a checkpoint runs a
layer again by itself.
"""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_module_registration_hook

from .._report import ChunkingWarning
from .._torch import _eager, _engine, _module_hooks
from ._deferral import Deferral
from ._scope import THREAD, Scope

# No value is thought to be wider than the widest weight, or than this many heads' attention.
_MOST_HEADS = 128


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _warn_of_compiling() -> None:
    message = (
        "autochunk: defer saves nothing in a model that is compiled as a whole. "
        "Compile only its layers, or use autochunk.compile in the place of both."
    )
    warnings.warn(message, ChunkingWarning, stacklevel=1)


def say_nothing_saved(deferral: Deferral, otherwise: str) -> None:
    deferral.tell("nothing", f"defer has saved nothing: {deferral.obstacle or otherwise}")


class Hook:
    """Pickles of deferred modules name this class, and its `before` and `after`."""

    def __init__(self, deferral: Deferral, is_root: bool) -> None:
        self.deferral = deferral
        self.is_root = is_root
        self._has_led = False  # Whether it has been the outermost scope of a large training call.

    def __reduce__(self) -> tuple[Any, ...]:
        return Hook, (self.deferral, self.is_root)

    def before(self, module: torch.nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        if torch.compiler.is_compiling():
            if self.is_root:
                _warn_of_compiling()
            return
        # Each step of generation comes through here for every module, so this part is kept short.
        first, rows, least = None, 0, 0
        for first in (*args, *kwargs.values()):
            if isinstance(first, Tensor) and not first.is_nested:
                is_features = first.dim() > 1 and first.is_floating_point()
                rows = first.numel() // ((first.shape[-1] or 1) if is_features else 1)
                least = self.deferral.policy(first.is_cpu).least_bytes
                break
        else:
            first = None
        widest = self.deferral.widest or 0
        looks = 4 * rows * max(widest, _MOST_HEADS * rows) >= least
        if looks or self.is_root:
            self._enter(module, first, looks, is_large=2 * rows * widest >= least)

    def after(self, module: torch.nn.Module, args: Any, output: Any) -> Any:
        if not torch.compiler.is_compiling():
            for scope in reversed(THREAD.scopes):
                if scope.owner is module:
                    return self._leave(scope, output)
        return None

    @_eager.never_compiled
    def _enter(
        self, module: torch.nn.Module, first: Tensor | None, looks: bool, is_large: bool
    ) -> None:
        deferral = self.deferral
        if self.is_root:
            for scope in [each for each in THREAD.scopes if each.owner is module]:
                scope.abandon()
        scope = Scope(deferral, module, first if looks else None, looks)
        if not deferral.has_deferred and not THREAD.scopes and _engine.backward_pass() is None:
            # With its root called past the hooks, a model has had its chance by the second call.
            if self._has_led:
                self._judge()
            self._has_led = first is not None and is_large and torch.is_grad_enabled()
        scope.enter()

    @_eager.never_compiled
    def _leave(self, scope: Scope, output: Any) -> Any:
        output = scope.leave(output, is_final=self.is_root)
        deferral = self.deferral
        is_due = self.is_root and (self._has_led or deferral.obstacle)
        if is_due and not deferral.has_deferred and not scope.has_failed():
            self._judge()
        return output

    def _judge(self) -> None:
        self._has_led = False
        if self.deferral.settings.memory_budget is None or self.deferral.obstacle:
            say_nothing_saved(
                self.deferral,
                "the model made no value that is much larger than those it is made from. If it "
                "has a head, that was not called: a trainer has replaced `forward`, or the head is "
                "compiled, or your code uses its weight directly and should call it instead. With "
                "a memory_budget, MLPs are deferred too.",
            )


def _widest(module: torch.nn.Module) -> int:
    weights = (each for each in module.parameters() if not torch.nn.parameter.is_lazy(each))
    return max((max(each.shape) for each in weights if each.dim() > 1), default=0)


def install(model: torch.nn.Module, deferral: Deferral, is_root: bool = True) -> None:
    deferral.widest = max(deferral.widest or 0, _widest(model))
    for module in model.modules():
        is_top = is_root and module is model
        # Norms and activations begin no record.
        matters = is_top or next(module.children(), None) is not None or _widest(module) > 0
        if matters and not isinstance(module, torch.jit.ScriptModule):
            hook = Hook(deferral, is_top)
            _module_hooks.hook_module(module, hook.before, hook.after)


def remove(model: torch.nn.Module) -> None:
    for module in model.modules():
        if not isinstance(module, torch.jit.ScriptModule):
            _module_hooks.unhook_module(module)


def _adopt(parent: torch.nn.Module, _: str, child: torch.nn.Module | None) -> None:
    """A module that is put into a deferred one later, as an adapter is, is deferred too."""
    before = _module_hooks.module_hook(parent)
    if before is not None and child is not None and _module_hooks.module_hook(child) is None:
        install(child, before.__self__.deferral, is_root=False)


register_module_module_registration_hook(_adopt)
