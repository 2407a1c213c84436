"""Compiles excerpts, and finds the code for one that has been seen before."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx

from .. import _core, _rules
from .._core import Json
from .._debug import _bisect_state
from .._pass import ChunkingPass
from .._report import ChunkingError, Report
from .._torch import _dynamo, _inductor, _segments
from ._deferral import Deferral
from ._excerpt import FACTOR, SIZE, Excerpt

_MOST_STRUCTURES = 512
_MOST_VARIANTS = 16
_MOST_REMEMBERED = 4096
# A plan made for one size is trusted for sizes up to this many times as large.
_GROWTH = 4
# Otherwise one kernel may fuse a product with a sum, or skip a rounding to half precision, where
# another does not. Then `z == z.amax()` holds nowhere.
_EAGER_ROUNDING = {"emulate_precision_casts": True}


class _Declined(Exception):
    """Stops Inductor, since the excerpt is better run op by op."""


class _NeedsFixedSizes(Exception):
    """Stops Inductor, since the pass can cut more if the sizes are numbers."""


class _ExcerptPass(ChunkingPass):
    def __init__(self, deferral: Deferral) -> None:
        super().__init__(**dataclasses.asdict(deferral.settings))
        # Of a model's values, only the few largest are deferred.
        self._flags = ["--deferred", *([] if deferral.widest is None else ["--keen"])]
        self.verdict: Json = {"pays": True, "stores_whole": False}
        self.report: Report | None = None
        self._users_rounding = _inductor.configured(_EAGER_ROUNDING)

    def __call__(self, graph: fx.Graph) -> None:
        # Within loops, the core stores each value that has to keep its bits.
        with _inductor.configuring(self._users_rounding):
            super().__call__(graph)
        if not self.verdict["pays"]:
            raise _Declined

    def uuid(self) -> Any:
        own = super().uuid()
        return own and f"{own} {self._flags}"

    def _ask(self, graph: Json, flags: list[str]) -> Json:
        answer = _core.chunk(graph, [*flags, *self._flags])
        self.verdict = {key: answer[key] for key in self.verdict}
        return answer

    def _amended(self, report: Report) -> Report:
        if report._has_remark("dynamic-size"):
            raise _NeedsFixedSizes
        self.report = report
        return report

    def _is_content(self, report: Report) -> bool:
        return True  # The caller judges, by `stores_whole`.

    def is_too_small(self) -> bool:
        return self.report is not None and self.report._has_remark("not-worth-it")

    def obstacle(self) -> str | None:
        if self.report is None or self._settings.memory_budget is not None:
            return None
        if self.verdict["pays"] and not self.verdict["stores_whole"]:
            return None
        return f"the pass found no way that pays to cut what is done with it.\n{self.report}\n"


@dataclass
class Program:
    """The code for one structure, at some values of its numbers."""

    run: Callable[..., Sequence[Tensor]] | None = None  # Without it, the excerpt runs op by op.
    obstacle: str | None = None  # Why a large value is whole, if the user should know.
    is_too_small: bool = False  # Whether the obstacle is only that chunking would not pay.
    constants: dict[int, Any] = field(default_factory=dict)  # By their place among the numbers.
    sizes: dict[int, int] = field(default_factory=dict)  # The variable for each such place.
    negated: set[int] = field(default_factory=set)  # The places that have minus their variable.
    factors: list[int] = field(default_factory=list)
    most_bytes: float = float("inf")
    is_valid: Callable[[Sequence[int]], bool] = lambda _: True

    def variables(self, numbers: Sequence[Any]) -> list[int]:
        return list({each: abs(numbers[place]) for place, each in self.sizes.items()}.values())

    def with_sign(self, place: int, variables: Sequence[Any]) -> Any:
        variable = variables[self.sizes[place]]
        return -variable if place in self.negated else variable

    def accepts(self, excerpt: Excerpt) -> bool:
        numbers = excerpt.numbers
        variables = self.variables(numbers)
        return (
            excerpt.largest <= self.most_bytes
            and all(numbers[place] == value for place, value in self.constants.items())
            and all(numbers[place] == self.with_sign(place, variables) for place in self.sizes)
            and all(variable > 1 for variable in variables)
            and self.is_valid(variables)
        )

    def factor_tensors(self, excerpt: Excerpt) -> list[Tensor]:
        device = excerpt.outputs[0].value.spec.device
        return [
            torch.full((), excerpt.numbers[place], dtype=torch.float64, device=device)
            for place in self.factors
        ]

    def __call__(self, excerpt: Excerpt, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        assert self.run is not None
        return self.run(*self.variables(excerpt.numbers), *inputs, *self.factor_tensors(excerpt))


def _backend(chunking: _ExcerptPass) -> Callable[[fx.GraphModule, list[Any]], Any]:
    """Inductor, unless the bisector is at a level below it."""
    level = _bisect_state.backend(has_dynamo=True)
    if level == "eager":
        raise _Declined
    if level == "aot_eager":
        backend: Callable[[fx.GraphModule, list[Any]], Any] = _dynamo.dynamo_backend(level)
        return backend
    options = {"joint_custom_pre_pass": chunking, "triton.cudagraphs": False, **_EAGER_ROUNDING}
    return functools.partial(_inductor.run_inductor, options=options)


def _compile(excerpt: Excerpt, varying: set[int], deferral: Deferral) -> Program:
    program, numbers = Program(), excerpt.numbers
    hints: dict[int, int] = {}  # Equal sizes are one variable. PyTorch's are at least 2.
    for place, (number, kind) in enumerate(zip(numbers, excerpt.kinds, strict=True)):
        if place in varying and kind == FACTOR:
            program.factors.append(place)
        elif place in varying and kind == SIZE and 1 < abs(number) < 1 << 62:
            program.sizes[place] = hints.setdefault(abs(number), len(hints))
            program.negated |= {place} if number < 0 else set()
        else:
            program.constants[place] = number
    tracer, chunking = _segments.Tracer(list(hints)), _ExcerptPass(deferral)
    symbolic = [
        program.with_sign(place, tracer.variables) if place in program.sizes else number
        for place, number in enumerate(numbers)
    ]
    fakes = [
        tracer.fake(*layout, like).requires_grad_(bool(entries))
        for layout, like, entries in zip(
            excerpt.layouts(symbolic), excerpt.inputs, excerpt.entries, strict=True
        )
    ]
    fakes += [tracer.fake((), (), like) for like in program.factor_tensors(excerpt)]
    try:
        with (
            tracer.tracing(),
            _segments.as_one_unit(),
            torch.set_grad_enabled(any(excerpt.wants_gradient)),
        ):
            graph = excerpt.graph(program.sizes, program.negated, program.factors)
            program.run = _backend(chunking)(graph, [*tracer.variables, *fakes])
        program.is_valid = tracer.validity()
    except _Declined:
        pass
    except _NeedsFixedSizes:
        return _compile(excerpt, set(program.factors), deferral)
    except ChunkingError:
        raise
    except Exception as error:
        program.obstacle = f"what is done with it could not be compiled: {error!r}"
        return program
    program.obstacle, program.is_too_small = chunking.obstacle(), chunking.is_too_small()
    # Loops keep within a budget at any size, but what fitted without them may not.
    has_loops = chunking.report is not None and bool(chunking.report.regions)
    is_tight = deferral.settings.memory_budget is not None and not has_loops
    program.most_bytes = excerpt.largest * (1 if is_tight else _GROWTH)
    return program


class _Family:
    """The programs for one structure. A checkpoint's two runs must get the same, so none goes."""

    def __init__(self, numbers: Sequence[Any]) -> None:
        self._first = numbers
        self._varying: set[int] = set()
        self._programs: list[Program] = []
        self._remembered: dict[tuple[Any, ...], Program] = {}

    def program_for(self, excerpt: Excerpt, deferral: Deferral) -> Program:
        key = tuple(excerpt.numbers)
        if key not in self._remembered:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = self._find(excerpt, deferral)
        return self._remembered[key]

    def _find(self, excerpt: Excerpt, deferral: Deferral) -> Program:
        for program in self._programs:
            if program.accepts(excerpt):
                return program
        if sum(program.run is not None for program in self._programs) >= _MOST_VARIANTS:
            return Program(obstacle=f"its record was compiled {_MOST_VARIANTS} times already")
        pairs = enumerate(zip(self._first, excerpt.numbers, strict=True))
        self._varying |= {place for place, (old, new) in pairs if old != new}
        self._programs.append(_compile(excerpt, self._varying, deferral))
        return self._programs[-1]


_FAMILIES: collections.OrderedDict[object, _Family] = collections.OrderedDict()


def _global_state() -> object:
    """What compiled code depends on, beside its graph."""
    return (
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        *_rules.flags(),
    )


def program_for(excerpt: Excerpt, deferral: Deferral) -> Program:
    key = (excerpt.structure, deferral.settings, deferral.widest is None, _global_state())
    with _segments.compile_lock():
        family = _FAMILIES.get(key) or _FAMILIES.setdefault(key, _Family(excerpt.numbers))
        _FAMILIES.move_to_end(key)
        if len(_FAMILIES) > _MOST_STRUCTURES:
            _FAMILIES.popitem(last=False)
        _dynamo.on_reset(_forget)
        return family.program_for(excerpt, deferral)


def _forget() -> None:
    _FAMILIES.clear()
