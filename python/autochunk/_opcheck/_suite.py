"""autochunk.generate_opcheck_tests"""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._bridge import _decode
from .._report import ChunkingError
from .._torch import _ops
from .._torch._ops import Op
from ._call import Call, OpCheckError
from ._run import check_names, run_check

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class _Entry:
    op: str
    test: str
    skips: bool
    only_with: str  # Text that each expected failure has.


def _read_failures(path: _Path, tests: Sequence[str], namespaces: Sequence[str]) -> list[_Entry]:
    try:
        entries = [_Entry(*row) for row in _core.ask("_torch_failures", "--", os.fspath(path))]
    except ChunkingError as error:
        raise ValueError(str(error)) from None
    for entry in entries:
        if entry.test not in tests:
            raise ValueError(f"{path}: there is no test `{entry.test}`")
        try:
            is_known = str(_decode.target(entry.op)) == entry.op and entry.op.count(".") == 2
        except AttributeError:
            is_known = False
        if not is_known or entry.op.partition(".")[0] not in namespaces:
            example = f"{namespaces[0]}.f.default"
            raise ValueError(
                f"{path}: `{entry.op}` is no overload, like {example}, that is checked"
            )
    return entries


def _calls_made(test: Callable[[], object], namespaces: Sequence[str]) -> list[Call]:
    """The first of each kind, with its inputs as they were."""
    calls: dict[str, Call] = {}

    def see(op: Op, args: Any, kwargs: dict[str, Any]) -> None:
        if op.namespace not in namespaces:
            return
        call = Call(op, *_ops.normalized(op, args, kwargs))
        kind = repr(
            call.mapped(lambda t: (t.dtype, t.shape, t.stride(), t.device, t.requires_grad))
        )
        if kind not in calls:
            calls[kind] = call.copy()

    with _ops.watching(see):
        test()
    return list(calls.values())


def _runs(call: Call) -> bool:
    """A test may well pass bad arguments on purpose."""
    try:
        call.detached()()
    except Exception:
        return False
    return True


def _judge(
    calls: Sequence[Call], check: str, entries: Sequence[_Entry], repro_dir: _Path | None
) -> None:
    listed = {entry.op: entry for entry in entries}
    for op in listed.keys() - {str(call.op) for call in calls}:
        raise OpCheckError(f"the failures file lists {op} for this test, which does not call it")
    failed = set()
    for call in calls:
        entry = listed.get(str(call.op))
        if (entry and entry.skips) or not _runs(call):
            continue
        outcome = run_check(call, check, None if entry else repro_dir)
        if isinstance(outcome, OpCheckError):
            if entry is None or entry.only_with not in str(outcome):
                raise outcome
            failed.add(entry.op)
    for entry in entries:
        if not entry.skips and entry.op not in failed:
            raise OpCheckError(
                f"unexpected success of {entry.op}; take it out of the failures file"
            )


def generate_opcheck_tests(
    suite: object,
    namespaces: str | Sequence[str],
    *,
    failures: _Path | None = None,
    checks: str | Sequence[str] | None = None,
    repro_dir: _Path | None = None,
) -> None:
    """For each test and each check, adds a test that checks the ops that the first one calls.

    `test_attention` gets `test_schema__test_attention`, and so on.

    Args:
        suite: A class of unittest or pytest, or a module.
        namespaces: Whose ops to check: "mylib".
        failures: A file of the ops and tests to skip, or to expect a failure of.
        checks, repro_dir: As for `opcheck`.
    """
    namespaces = [namespaces] if isinstance(namespaces, str) else list(namespaces)
    originals = {
        name: test
        for name, test in inspect.getmembers(suite, inspect.isfunction)
        if name.startswith("test") and not hasattr(test, "autochunk_check")
    }
    if not originals or not namespaces:
        raise ValueError(
            f"there is nothing to check: {suite!r} has no tests, or no namespace is given"
        )
    possible = {
        f"test_{check}__{name}": (check, name) for check in check_names(None) for name in originals
    }
    entries = [] if failures is None else _read_failures(failures, list(possible), namespaces)

    def generate(name: str, check: str, original: Callable[..., object]) -> Callable[..., None]:
        @functools.wraps(original)
        def test(*args: Any, **kwargs: Any) -> None:
            calls = _calls_made(lambda: original(*args, **kwargs), namespaces)
            _judge(calls, check, [entry for entry in entries if entry.test == name], repro_dir)

        test.__name__ = name
        test.__dict__["autochunk_check"] = check
        return test

    for name, (check, original) in possible.items():
        if check not in check_names(checks):
            continue
        if hasattr(suite, name):
            raise ValueError(f"{suite!r} has a test `{name}` already")
        setattr(suite, name, generate(name, check, originals[original]))
