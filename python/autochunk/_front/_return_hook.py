"""Edits a function so that what it returns goes through another.

If the graph breaks anywhere within a call, Dynamo compiles the callee's frame by itself, and all
that the frame returns has to exist. A wrapper around it then comes too late to drop anything.
"""

import inspect
import types
from collections.abc import Callable
from typing import Any

from .._torch import _dynamo

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def _copy(function: types.FunctionType, code: types.CodeType, closure: Any) -> types.FunctionType:
    copy = types.FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__, copy.__annotations__ = function.__qualname__, function.__annotations__
    copy.__dict__.update(function.__dict__)
    return copy


def _holds(cell: types.CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:
        return False


def returning_through(function: Any, finish: Callable[[Any], Any]) -> Any:
    """A copy of `function`, or `function` itself if it is of a kind that cannot be edited.

    Under decorators that use functools.wraps, the innermost function is the one that changes.
    `finish` is added to that function's globals, under its own name.
    """
    if isinstance(function, types.MethodType):
        return types.MethodType(returning_through(function.__func__, finish), function.__self__)
    if not isinstance(function, types.FunctionType) or function.__code__.co_flags & _SUSPENDS:
        return function
    wrapped, cells = getattr(function, "__wrapped__", None), function.__closure__ or ()
    if wrapped is not None:
        inner = types.CellType(returning_through(wrapped, finish))
        cells = tuple(inner if _holds(cell, wrapped) else cell for cell in cells)
        return _copy(function, function.__code__, cells)
    function.__globals__[finish.__name__] = finish
    return _copy(function, _dynamo.call_before_returning(function.__code__, finish.__name__), cells)
