"""Putting off messages until after a graph.

Dynamo breaks the graph at a message, and between a head and its loss that pins the logits. Its own
way to put one off shows a tensor's later value, and in some versions drops keyword arguments or a
logger's whole call. So we use only its list of calls to make after the graph. A message that would
not come out as in eager mode breaks the graph, as it does under plain torch.compile.
"""

import contextlib
import contextvars
import functools
import logging
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from .._versions import MOVED, tolerating
from . import _messages

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")
# transformers adds the last two to logging.Logger.
_METHODS = (*_LEVELS, "warning_once", "info_once")
_FUNCTIONS = (print, warnings.warn, *(getattr(logging, name) for name in _LEVELS))

_IS_ON = contextvars.ContextVar("autochunk_puts_off_messages", default=False)
# For each graph: how many ops precede a message, and how to send it without the graph's results.
_PENDING: weakref.WeakKeyDictionary[fx.Graph, list[tuple[int, Callable[[], None]]]]
_PENDING = weakref.WeakKeyDictionary()

_Variable = Any  # Dynamo's VariableTracker.


class _MustBreak(Exception):
    """The message has to be sent at its own time."""


def _frames(tx: Any) -> Iterator[Any]:
    while tx is not None:
        yield tx
        tx = getattr(tx, "parent", None)


def _op_count(graph: fx.Graph) -> int:
    return sum(node.op.startswith("call") for node in graph.nodes)


def _check_surroundings(tx: Any, function: object) -> None:
    tracer = tx.output.current_tracer
    while tracer.parent is not None:
        # Other subgraphs, like the branches of a cond, may run never or often.
        if "checkpoint" not in str(tracer.source_target):
            raise _MustBreak
        tracer = tracer.parent
    changed = [getattr(each, "value", None) for each in tx.output.side_effects.store_attr_mutations]
    if any(each is sys or each is warnings for each in changed):
        raise _MustBreak
    if function is warnings.warn:
        blocks = [block for frame in _frames(tx) for block in frame.block_stack]
        if any("CatchWarnings" in type(each.with_context).__name__ for each in blocks):
            raise _MustBreak


def _snapshot(tx: Any, value: _Variable) -> tuple[_Variable, Any]:
    """What keeps the present value until after the graph, and what to show if the graph fails."""
    from torch._dynamo import variables
    from torch._dynamo.variables.misc import StringFormatVariable
    from torch._dynamo.variables.tensor import SymNodeVariable

    value = value.realize()
    if isinstance(value, variables.ConstantVariable):
        return value, value.value
    if isinstance(value, variables.TensorVariable | SymNodeVariable):
        is_within = tx.output.current_tracer.parent is not None
        if is_within or torch._C._are_functorch_transforms_active():
            raise _MustBreak
        if isinstance(value, variables.TensorVariable):
            value = value.call_method(tx, "detach", [], {}).call_method(tx, "clone", [], {})
        return value, _messages.NotComputed()
    if isinstance(value, StringFormatVariable):
        args = [_snapshot(tx, each) for each in value.sym_args]
        kwargs = {name: _snapshot(tx, each) for name, each in value.sym_kwargs.items()}
        text = value.format_string
        with contextlib.suppress(Exception):
            text = text.format(*(a[1] for a in args), **{k: v[1] for k, v in kwargs.items()})
        kept = [each[0] for each in args], {name: each[0] for name, each in kwargs.items()}
        return StringFormatVariable(value.format_string, *kept), text
    if type(value).__name__ in ("TupleVariable", "ListVariable", "SizeVariable"):
        items = [_snapshot(tx, each) for each in value.items]
        shown = [each[1] for each in items]
        is_list = value.python_type() is list
        return type(value)([each[0] for each in items]), shown if is_list else tuple(shown)
    if value.is_python_constant() and isinstance(value.as_python_constant(), type):
        return value, value.as_python_constant()
    stream = getattr(value, "value", None)
    if value.source is not None and (stream is sys.stdout or stream is sys.stderr):
        return value, stream
    raise _MustBreak


def _put_off(tx: Any, callee: _Variable, args: list[_Variable], kwargs: dict[str, Any]) -> Any:
    from torch._dynamo.source import GlobalSource
    from torch._dynamo.variables import ConstantVariable

    _check_surroundings(tx, callee.value)
    if "exc_info" in kwargs or "stack_info" in kwargs:
        raise _MustBreak
    earlier = _op_count(tx.output.graph)
    values = [_snapshot(tx, each) for each in (*args, *kwargs.values())]
    shown = [each[1] for each in values]
    keywords = dict(zip(kwargs, shown[len(args) :], strict=True))
    if callee.value is warnings.warn and _messages.may_raise(*shown[: len(args)], **keywords):
        raise _MustBreak
    places = [
        _messages.Place(each.f_code.co_filename, each.lineno, each.f_code.co_name, each.f_globals)
        for each in _frames(tx)
    ]
    send = torch.compiler.disable(_messages.sender(places, list(kwargs)))
    source = GlobalSource(tx.output.install_global("__autochunk_send", send))
    # Only the outermost frame's list is ever read.
    tx.output.root_tx.debug_locals.append(
        (type(callee)(send, source=source), [callee, *(v[0] for v in values)])
    )
    _PENDING.setdefault(tx.output.graph, []).append(
        (earlier, functools.partial(send, callee.value, *shown))
    )
    return ConstantVariable.create(None)


def _is_ours(*names: object) -> bool:
    """Whether to put off the function. What the user has told Dynamo to skip stays skipped."""
    ignored = torch._dynamo.config.ignore_logging_functions
    return _IS_ON.get() and not any(each in ignored for each in names)


def _hook_dynamo() -> None:
    from torch._dynamo.exc import unimplemented
    from torch._dynamo.source import AttrSource
    from torch._dynamo.variables.misc import DebuggingVariable, LoggingLoggerVariable

    is_reorderable = DebuggingVariable.is_reorderable_logging_function
    call_function, call_method = DebuggingVariable.call_function, LoggingLoggerVariable.call_method
    _is_ours(print)

    def recognizes(function: object) -> bool:
        is_known = any(function is each for each in _FUNCTIONS)
        return (is_known and _is_ours(function)) or is_reorderable(function)

    def send_later(callee: _Variable, tx: Any, args: Any, kwargs: Any) -> Any:
        if not _IS_ON.get() or tx.export:
            return call_function(callee, tx, args, kwargs)
        with contextlib.suppress(_MustBreak), tolerating("a message breaks the graph"):
            return _put_off(tx, callee, args, kwargs)
        unimplemented(
            gb_type="a message that cannot be put off until after the graph",
            context=str(callee.value),
            explanation="autochunk puts off messages made of constants, sizes and tensors.",
            hints=[],
        )

    def log_later(logger: _Variable, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        with contextlib.suppress(*MOVED):
            method = getattr(logger.value, name)
            is_stock = name in _METHODS and method.__func__ is getattr(logging.Logger, name)
            if is_stock and logger.source and _is_ours(method, method.__func__):
                callee = DebuggingVariable(method, source=AttrSource(logger.source, name))
                return send_later(callee, tx, args, kwargs)
        return call_method(logger, tx, name, args, kwargs)

    hooks: Any = DebuggingVariable, LoggingLoggerVariable
    hooks[0].is_reorderable_logging_function = staticmethod(recognizes)
    hooks[0].call_function, hooks[1].call_method = send_later, log_later


@functools.cache
def _hook_once() -> None:
    with tolerating("print and logging break the graph"):
        _hook_dynamo()


@contextlib.contextmanager
def putting_off_messages() -> Iterator[None]:
    """Within this context, Dynamo sends messages after a graph rather than breaking it."""
    _hook_once()
    token = _IS_ON.set(True)
    try:
        yield
    finally:
        _IS_ON.reset(token)


def due_on_failure(module: fx.GraphModule) -> list[Callable[[], None]]:
    """The graph's messages, but for those that follow all of its ops."""
    pending = _PENDING.pop(module.graph, [])
    count = _op_count(module.graph) if pending else 0
    return [send for earlier, send in pending if earlier < count]
