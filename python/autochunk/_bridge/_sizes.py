"""Evaluates the core's size expressions, such as "4*size - 1", over ints or SymInts."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

Size = Any  # int or torch.SymInt

_OPERATIONS: dict[object, Callable[..., Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.USub: operator.neg,
    "CeilDiv": lambda a, b: (a + b - 1) // b,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _value(node: ast.expr, symbols: Mapping[str, Size]) -> Size:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return symbols[name]
        case ast.UnaryOp(op, operand):
            return _OPERATIONS[type(op)](_value(operand, symbols))
        case ast.BinOp(left, op, right):
            return _OPERATIONS[type(op)](_value(left, symbols), _value(right, symbols))
        case ast.Call(ast.Name(name), arguments):
            return _OPERATIONS[name](*(_value(argument, symbols) for argument in arguments))
    raise ValueError(f"not a size: {ast.unparse(node)}")


def evaluate(shape: list[int | str], symbols: Mapping[str, Size]) -> list[Size]:
    return [size if isinstance(size, int) else _value(_parse(size), symbols) for size in shape]
