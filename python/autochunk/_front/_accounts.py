"""Adds up what the graphs of one call take, so that a budget holds for all of them together."""

import contextlib
import contextvars
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from .._bridge import _sizes
from .._core import Json
from .._torch import _autograd
from .._versions import tolerating

# Of a budget. The estimates for the graphs are no finer.
_NEGLIGIBLE_SHARE = 0.03


def _bytes(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()


@dataclass
class _Run:
    """Of one graph."""

    bill: Json
    sizes: dict[str, int]
    taken: int  # By earlier graphs, when it began.
    weights: dict[int, int]  # The bytes of each gradient that its backward will leave behind.
    results: list[weakref.ref[Tensor]] = field(default_factory=list)

    def amount(self, name: str) -> int:
        return int(_sizes.evaluate([self.bill[name]], self.sizes)[0])

    def held(self) -> int:
        if self.bill["trains"]:
            return self.amount("held")
        return sum(_bytes(result) for each in self.results if (result := each()) is not None)


class Excess(NamedTuple):
    budget: int
    peak: int
    others: int  # The part of the peak that other graphs hold.
    graphs: int
    uncompiled: int = 0  # If that is why: the bytes of the values that no graph computes.


class Call:
    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self.graphs_with_limits = 0  # Compiled in this call.
        self._start = _autograd.next_sequence_number()
        self._saved = 0
        self._inferring: list[_Run] = []

    def taken(self) -> int:
        """The bytes that the graphs so far still hold."""
        self._inferring = [run for run in self._inferring if run.held()]
        return self._saved + sum(run.held() for run in self._inferring)

    def has_run_a_graph(self) -> bool:
        return bool(self._runs)

    def add(self, run: _Run) -> None:
        self._runs.append(run)
        if run.bill["trains"]:
            self._saved += run.held()
        else:
            self._inferring.append(run)

    def excess(self, result: Any, budget: int) -> Excess | None:
        """If forward or backward is over the budget, and no graph's report has said so."""
        if not all(run.bill["is_met"] for run in self._runs):
            return None
        gradients: dict[int, int] = {}
        found = (0, 0)
        for run in reversed(self._runs):
            others = run.taken
            if run.bill["trains"]:
                others += sum(size for key, size in gradients.items() if key not in run.weights)
                gradients |= run.weights
            found = max(found, (others + run.amount("peak"), others))
        excess = Excess(budget, *found, len(self._runs))
        if excess.peak > excess.budget:
            return excess
        with tolerating("a budget does not count the code between graphs"):
            uncompiled = _autograd.bytes_of_eager_values(result, self._start)
            excess = excess._replace(uncompiled=uncompiled)
        is_news = excess.uncompiled > _NEGLIGIBLE_SHARE * excess.budget
        return excess if is_news and excess.peak + excess.uncompiled > excess.budget else None


_CALL: contextvars.ContextVar[Call | None] = contextvars.ContextVar("autochunk_call", default=None)


def current() -> Call | None:
    return _CALL.get()


@contextlib.contextmanager
def keeping_accounts() -> Iterator[Call]:
    token = _CALL.set(call := Call())
    try:
        yield call
    finally:
        _CALL.reset(token)


def billed(run: Callable[..., Any], bill: Json, places: dict[str, int]) -> Callable[..., Any]:
    """`places` says which argument each symbol of the bill is."""
    if (compiling := current()) is not None:
        compiling.graphs_with_limits += bool(bill["limits"])

    def call(*arguments: Any) -> Any:
        if (accounts := current()) is None:
            return run(*arguments)
        sizes = bill["sizes"] | {name: arguments[place] for name, place in places.items()}
        own = _Run(bill, sizes, accounts.taken(), _new_gradients(arguments))
        results = run(*arguments)
        given = {id(each) for each in arguments}
        own.results = [
            weakref.ref(each)
            for each in results or ()
            if isinstance(each, Tensor) and id(each) not in given
        ]
        accounts.add(own)
        return results

    return call


def _new_gradients(arguments: Sequence[Any]) -> dict[int, int]:
    return {
        id(each): _bytes(each)
        for each in arguments
        if isinstance(each, Tensor) and each.requires_grad and each.is_leaf and each.grad is None
    }
