"""Runs a random program through torch.export or torch.compile, with eager mode as the oracle."""

import contextlib
import enum
import itertools
import json
import logging
import math
import random
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import random_stack
import torch
import torch.nn.functional as F
from random_program import PARAMETERS, Call, Program, draw
from torch import Tensor

import autochunk
from autochunk import _core

Function = Callable[..., Any]

_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
# Of integers, such as counts and indices: the share that a near tie may decide otherwise.
_INTEGER_TOLERANCE = 0.01
# A result may be this many times further from eager's than rounding has moved eager's own.
_SLACK = 4
_PROBES = 6


@torch.library.custom_op("fuzz::bump", mutates_args=("x",))
def _bump(x: Tensor) -> Tensor:
    return x.add_(2).sum()


_bump.register_fake(lambda x: x.new_empty(()))


class Finding(enum.Enum):
    RIGHT = "chunked and right"
    UNTOUCHED = "left as they were"
    ILL_CONDITIONED = "too ill-conditioned to compare"
    NOT_OURS = "wrong or refused without autochunk too"
    REFUSED = "refused, as an operand was overwritten"
    FAULT = "faults"


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    route: str
    detail: str = ""


def _inputs(program: Program, call: Call) -> list[Any]:
    generator = torch.Generator().manual_seed(call.rows)

    def floats(*shape: int, scale: float = 1.0) -> Tensor:
        values = torch.randn(shape, generator=generator)
        if program.values == "integers":
            values, scale = values.round(), 2.0 ** round(math.log2(scale))
        if program.values == "zeros":
            values[::3] = 0
        return (values * scale).to(getattr(torch, program.dtype))

    columns, depth = program.columns, program.depth
    weights = [floats(columns, depth, scale=depth**-0.5) for _ in range(2)]
    labels = torch.randint(-1, 8, (500,), generator=generator)
    labels[labels < 0] = -100
    tensors = [floats(call.rows, depth), *weights, floats(columns), labels]
    return [*(each.to(program.device) for each in tensors), call.k]


def _step(
    fn: Function, program: Program, inputs: Sequence[Any], late: Sequence[int] = ()
) -> list[Tensor]:
    """The results, the inputs afterwards, and the gradients.

    `late` are the positions, among the first two, of the tensors to write to before backward.
    """
    inputs = [each.clone() if isinstance(each, Tensor) else each for each in inputs]
    leaves = [each.requires_grad_() for each in inputs[:2]] if program.trains else []
    results = list(fn(*inputs))
    exposed = [*results, *inputs[:-1]]
    seen = [each.detach().clone() for each in exposed]
    for position in late:
        through_data = program.late_writes == "through .data"
        (exposed[position].data if through_data else exposed[position].detach()).zero_()
    roots = [each for each in results if each.requires_grad]
    if not roots:
        return seen
    tangents = [(torch.arange(r.numel()) % 7 / 4 - 0.5).to(r).view(r.shape) for r in roots]
    return [*seen, *torch.autograd.grad(roots, leaves, tangents, materialize_grads=True)]


def _harmless_writes(fn: Function, program: Program, inputs: Sequence[Any]) -> list[int]:
    """Those that change nothing in eager mode, as far as autograd can tell."""
    in_place = replace(program, late_writes="in place")
    harmless = []
    count = len(fn(*(each.clone() if isinstance(each, Tensor) else each for each in inputs)))
    for position in range(count + len(PARAMETERS) - 1) if program.late_writes else ():
        with contextlib.suppress(RuntimeError):
            _step(fn, in_place, inputs, [position])
            harmless.append(position)
    return harmless


def relative_error(got: Tensor, want: Tensor) -> float:
    if got.shape != want.shape:
        return math.inf
    if not want.is_floating_point():
        return float((got != want).sum()) / max(want.numel(), 1)
    got, want = got.double(), want.double()
    # Where eager mode overflows, or multiplies a zero by an infinity, we need not.
    finite = want.isfinite()
    if not got[finite].isfinite().all():
        return math.inf
    scale = max(float(want[finite].norm()), 0.01 * math.sqrt(max(int(finite.sum()), 1)))
    return float((got[finite] - want[finite]).norm()) / scale


def _differences(
    program: Program, got: Sequence[Tensor], want: Sequence[Tensor]
) -> dict[int, float]:
    if [each.dtype for each in got] != [each.dtype for each in want]:
        return {-1: math.inf}
    errors = {i: relative_error(*pair) for i, pair in enumerate(zip(got, want, strict=True))}
    tolerance = max(
        _TOLERANCES[program.dtype], _TOLERANCES["float32"] * (".float()" in program.source)
    )
    limits = [tolerance if each.is_floating_point() else _INTEGER_TOLERANCE for each in want]
    return {i: error for i, error in errors.items() if error > limits[i]}


def _is_ill_conditioned(
    fn: Function, program: Program, inputs: Sequence[Any], errors: dict[int, float]
) -> bool:
    """Whether eager's own results move as far in float64, or if its inputs' last places change."""

    def changed(change: Callable[[Tensor], Tensor]) -> list[Any]:
        return [change(x) if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs]

    def nudge(x: Tensor) -> Tensor:
        units = torch.randint(-1, 2, x.shape, device=x.device)
        return (x.double() * (1 + units * torch.finfo(x.dtype).eps)).to(x.dtype)

    torch.manual_seed(0)
    want = _step(fn, program, inputs)
    probes = [changed(Tensor.double), *(changed(nudge) for _ in range(_PROBES))]
    # Integers are multiplied exactly, so their ties are no accident, unless a function rounds them.
    if program.values == "integers" and not _rounds(program):
        probes = probes[:1]
    moved = [_step(fn, program, probe) for probe in probes]
    return -1 not in errors and all(
        error <= _SLACK * max(relative_error(each[i], want[i]) for each in moved)
        for i, error in errors.items()
    )


def _rounds(program: Program) -> bool:
    names = ("softmax", "norm", "mean", "logsumexp", "cdist", "std", "var", "gelu", "sigmoid")
    return program.dtype.endswith("16") or any(name in program.source for name in names)


def _exported(fn: Function, program: Program, folder: str) -> Function:
    module = type("Model", (torch.nn.Module,), {"forward": lambda _, *args: fn(*args)})()
    free = torch.export.Dim.AUTO
    shapes = (({0: free}, None, None, None, None, free),) if len(program.calls) > 1 else None
    inputs = _inputs(program, program.calls[0])
    archive = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes)
    torch.export.save(archive, f"{folder}/before.pt2")
    return archive.module()


def _chunked_archive(program: Program, folder: str) -> Function | None:
    plan = f"--num-chunks={program.num_chunks}"
    if program.memory_budget:
        plan = f"--memory-budget={program.memory_budget}"
    files = [
        f"{folder}/before.pt2",
        "-o",
        f"{folder}/after.pt2",
        "--report",
        f"{folder}/report.json",
    ]
    done = subprocess.run([_core.binary(), "opt", *files, plan], capture_output=True, text=True)
    if done.returncode != 0:
        raise autochunk.ChunkingError(f"opt exits with {done.returncode}: {done.stderr}")
    with open(f"{folder}/report.json", encoding="utf-8") as report:
        is_chunked = bool(json.load(report)["regions"])
    return torch.export.load(f"{folder}/after.pt2").module() if is_chunked else None


def _judge(fn: Function, ours: Function, plain: Function, program: Program) -> tuple[Finding, str]:
    """`plain` takes the same route without autochunk."""
    for call in program.calls:
        inputs = _inputs(program, call)
        try:
            # On a GPU, an index out of range would end the process rather than raise.
            _step(fn, program, _inputs(replace(program, device="cpu"), call))
            late = _harmless_writes(fn, program, inputs)
            want = _step(fn, program, inputs, late)
        except (RuntimeError, IndexError, ValueError):
            continue

        def outcome(
            engine: Function, inputs: Any = inputs, late: Any = late, want: Any = want
        ) -> Any:
            try:
                return _differences(program, _step(engine, program, inputs, late), want)
            except Exception as raised:
                return f"{type(raised).__name__}: {raised}"[:300]

        if not (wrong := outcome(ours)):
            continue
        if isinstance(wrong, dict) and _is_ill_conditioned(fn, program, inputs, wrong):
            return Finding.ILL_CONDITIONED, f"at {call}"
        theirs = outcome(plain)
        if isinstance(theirs, str) and call != program.calls[0]:
            continue  # An archive refuses sizes outside its range.
        is_shared = isinstance(theirs, str) or (
            isinstance(wrong, dict)
            and all(error <= _SLACK * theirs.get(i, 0) for i, error in wrong.items())
        )
        return Finding.NOT_OURS if is_shared else Finding.FAULT, f"at {call}: {wrong}"
    return Finding.RIGHT, ""


def _through_export(fn: Function, program: Program) -> tuple[Finding, str]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            plain = _exported(fn, program, folder)
        except Exception as error:
            return Finding.NOT_OURS, repr(error)[:200]
        ours = _chunked_archive(program, folder)
    return (Finding.UNTOUCHED, "") if ours is None else _judge(fn, ours, plain, program)


def _through_compile(fn: Function, program: Program) -> tuple[Finding, str]:
    torch.compiler.reset()
    earlier = autochunk.reports()
    ours = autochunk.compile(fn, num_chunks=program.num_chunks, memory_budget=program.memory_budget)
    finding, detail = _judge(fn, ours, torch.compile(_define(program)), program)
    reports = [r for r in autochunk.reports() if not any(r is old for old in earlier)]
    failures = [m["message"] for r in reports for m in r.remarks if m["code"] == "failed"]
    if failures:
        return Finding.FAULT, failures[0][:300]
    if finding is Finding.RIGHT and not any(report._has_changes() for report in reports):
        return Finding.UNTOUCHED, ""
    return finding, detail


def _define(program: Program) -> Function:
    scope: dict[str, Any] = {"torch": torch, "F": F}
    exec(program.source, scope)
    return scope["fn"]


def program_of(seed: int, route: str | None = None, device: str = "cpu") -> Program:
    """The first that the seed gives and eager mode runs. Compiling is slow, so one in four does."""
    rng = random.Random(seed)
    route = route or ("compile" if seed % 4 == 3 else "export")
    for _ in itertools.count():
        program = random_stack.draw(rng) if route == "recompute" else draw(rng, route)
        with contextlib.suppress(RuntimeError, IndexError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _step(_define(program), program, _inputs(program, program.calls[0]))
            break
    return replace(program, device=device)


def check(program: Program) -> Verdict:
    through = _through_export if program.route == "export" else _through_compile
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            finding, detail = through(_define(program), program)
    except Exception as error:
        finding, detail = Finding.FAULT, f"{type(error).__name__}: {error}"[:300]
    finally:
        logging.disable(logging.NOTSET)
    return Verdict(finding, program.route, detail)
