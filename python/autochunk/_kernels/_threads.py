"""The threads that compile kernels."""

import contextlib
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import triton
import triton.language as tl

POOL = ThreadPoolExecutor(thread_name_prefix="autochunk")


def _spare_warning_filters() -> None:
    """Triton 3.6 changes them as it compiles, against warnings of Python 3.8 and 3.9.

    They are the whole process's, so a thread would undo those that the user sets meanwhile.
    """
    from triton.compiler import code_generator

    if "catch_warnings" in code_generator.CodeGenerator.visit.__code__.co_names:
        idle = {"catch_warnings": contextlib.nullcontext, "simplefilter": lambda *_: None}
        code_generator.warnings = types.SimpleNamespace(**vars(warnings) | idle)


# Triton that was imported as an interpreter has no compiler.
if isinstance(tl.cdiv, triton.JITFunction):
    _spare_warning_filters()
