"""Runs a random script on deferred tensors, with eager mode as the oracle."""

import contextlib
import copy
import os
import pickle
import random
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from check_program import Finding, Verdict, relative_error
from random_script import Script, draw
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

import autochunk

_ROWS, _COLUMNS, _DEPTH = 72, 1100, 8
_TOLERANCE = 1e-8
_TOLERANCE_OF_FLOAT32 = 1e-3
_COMPILES_ONE_IN = 20


class Halving(torch.autograd.Function):
    """Its gradient is not the derivative of its value."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x + 1

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient / 2


def _weighted(x: Tensor) -> Tensor:
    return (x * (torch.arange(x.numel(), device=x.device) % 7 / 4 - 0.5).view(x.shape)).sum()


def _run(script: Script, wrap: Callable[[Any], Any]) -> list[Tensor]:
    """All that the script has seen, and then its operands and their gradients."""
    torch.manual_seed(0)
    seen: list[Tensor] = []

    def see(value: Any) -> None:
        tensor = value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64)
        seen.append(autochunk.materialize(tensor).detach().to("cpu", copy=True))

    def floats(*shape: int) -> Tensor:
        values = torch.randn(shape, dtype=torch.float64) / 2
        return torch.from_numpy(values.numpy().copy()) if script.from_numpy else values

    shapes = {"h": (_ROWS, _DEPTH), "w": (_COLUMNS, _DEPTH), "teacher": (_COLUMNS, _DEPTH)}
    operands = {name: floats(*shape) for name, shape in (shapes | {"bias": (_COLUMNS,)}).items()}
    operands["y"] = torch.randint(8, (2000,))
    operands = {name: each.to(script.device) for name, each in operands.items()}
    kept = [operands[name].requires_grad_() for name in "hw"]
    named = (torch, autochunk, copy, pickle, checkpoint, saved_tensors_hooks, Halving)
    scope = {each.__name__: each for each in named}
    scope |= {"F": F, "k": 3, "kept": kept, "see": see, "weighted": _weighted}
    scope["later"] = wrap(lambda function: function())
    scope |= operands
    try:
        exec(script.source, scope)
    finally:
        scope.clear()  # Hooks refer to it from where the garbage collector does not look.
    for each in [*operands.values(), *(tensor.grad for tensor in kept)]:
        see(0.0 if each is None else each)
    return seen


def _runs(script: Script) -> bool:
    try:
        _run(replace(script, device="cpu"), lambda function: function)
    except Exception:
        return False
    return True


def script_of(seed: int, device: str = "cpu") -> Script:
    rng = random.Random(seed)
    start = Script("", "defer", device, seed % _COMPILES_ONE_IN == 0, rng.random() < 0.25)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return draw(rng, start, _runs)


def _differences(script: Script) -> dict[int, float]:
    want = _run(script, lambda function: function)
    level = {} if script.compiles else {"AUTOCHUNK_BISECT_BACKEND": "aot_eager"}
    torch.compiler.reset()
    with mock.patch.dict(os.environ, level), contextlib.redirect_stderr(None):
        got = _run(script, autochunk.defer(num_chunks=5))
    tolerance = _TOLERANCE_OF_FLOAT32 if ".float()" in script.source else _TOLERANCE
    errors = dict(enumerate(relative_error(*pair) for pair in zip(got, want, strict=True)))
    return {index: error for index, error in errors.items() if error > tolerance}


def check(script: Script) -> Verdict:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            wrong: object = _differences(script)
        except Exception as error:
            if script.from_numpy and "has since been modified" in str(error):
                return Verdict(Finding.REFUSED, script.route)
            wrong = f"{type(error).__name__}: {error}"[:300]
    failures = [str(each.message) for each in caught if "not be compiled" in str(each.message)]
    if wrong:
        return Verdict(Finding.FAULT, script.route, str(wrong))
    return Verdict(Finding.UNTOUCHED if failures else Finding.RIGHT, script.route, *failures[:1])
