"""A call of print, warnings.warn or a logger that is put off until its graph has run."""

import functools
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

_CALL = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


@dataclass(frozen=True)
class Place:
    """A frame that Dynamo was tracing."""

    file: str
    line: int
    function: str
    scope: dict[str, Any]

    def caller(self) -> Callable[..., Any]:
        """Calls a function from a frame that looks like this one."""
        code = _CALL.replace(co_filename=self.file, co_firstlineno=self.line, co_name=self.function)
        caller: Callable[..., Any] = types.FunctionType(code, self.scope)
        return caller


def sender(places: Sequence[Place], keywords: Sequence[str]) -> Callable[..., None]:
    """Takes a function and its arguments, the last of which are for `keywords`.

    Log records and warnings name their caller, and filters go by it, so the call is made from
    `places`, the innermost first.
    """
    callers = [place.caller() for place in places]

    def send(function: Callable[..., Any], *values: Any) -> None:
        count = len(values) - len(keywords)
        args, kwargs = values[:count], dict(zip(keywords, values[count:], strict=True))
        for caller in callers:
            function, args, kwargs = caller, (function, args, kwargs), {}
        function(*args)

    return send


def may_raise(message: object, category: type | None = None, *_: object, **__: object) -> bool:
    """Whether a filter may make this warning an error, which has to stop the program at once."""
    for action, text, kind, module, line in warnings.filters:
        if issubclass(category or UserWarning, kind) and (not text or text.match(str(message))):
            if action == "error":
                return True
            if not module and not line:
                return False
    return False


class NotComputed:
    """Stands for a value of a graph that has failed, under any format."""

    def __repr__(self) -> str:
        return "<not computed>"

    def __format__(self, _: str) -> str:
        return repr(self)

    def __float__(self) -> float:
        return float("nan")


def sent_on_failure(run: Callable[..., Any], sends: Sequence[Callable[[], None]]) -> Any:
    """A graph that raises never reaches its messages, which may be all that explains why."""

    @functools.wraps(run)
    def guarded(*args: Any) -> Any:
        try:
            return run(*args)
        except Exception:
            for send in sends:
                send()
            raise

    return guarded if sends else run
