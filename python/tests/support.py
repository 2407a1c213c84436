"""What the tests share."""

import subprocess
from pathlib import Path

import torch
import torch.nn.functional as F
from case import Size
from exported import Function, chunked
from measure import WIDER, fresh, step, worst_error

import autochunk
from autochunk import _core

ROOT = Path(__file__).parents[2]
FAULTY = ROOT / "bazel-bin/tests/faults/autochunk"
SMALL = Size(batch=4, seq=48, hidden=8, vocab=403, dtype=torch.float32, device="cpu")


def cli(*arguments, stdin=None):
    command = [_core.binary(), *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def linear_ce(h, w, y):
    return F.cross_entropy(F.linear(h, w).float(), y)


def head(tokens=192, vocab=403, hidden=8):
    return SMALL.leaf(tokens, hidden), SMALL.weight(vocab, hidden), SMALL.ids(vocab, tokens)


def error_of(compiled, fn, inputs):
    """The worst relative error of a result or a gradient, against eager in a wider type."""
    want = step(fn, [fresh(t, WIDER.get(t.dtype, t.dtype)) for t in inputs])
    return worst_error(step(compiled, [fresh(t, t.dtype) for t in inputs]), want)


def archives(fn, inputs, folder, *flags, **export):
    """The exported function, and the same after `opt`, which must chunk it."""
    program = torch.export.export(Function(fn), tuple(fresh(t, t.dtype) for t in inputs), **export)
    torch.export.save(program, folder / "model.pt2")
    plan = [] if any("budget" in flag for flag in flags) else ["--num-chunks=8", "--strict"]
    return program.module(), chunked(folder / "model.pt2", *plan, *flags).module()


def last_report():
    return autochunk.reports()[-1]


def run_text(text, inputs):
    """Runs graph text in PyTorch."""
    scope = {}
    exec(text, scope)
    return [t for t in scope["GraphModule"]()(*inputs) if t is not None]
