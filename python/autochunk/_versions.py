"""What happens on a PyTorch that autochunk was not written against."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator

import torch

from ._report import ChunkingWarning

_NEWEST_TESTED = (2, 16)

# What using a name raises once it is gone, or takes other arguments.
MOVED = (ImportError, AttributeError, TypeError, KeyError)


@functools.cache
def _warn_once(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) > _NEWEST_TESTED:
        newest = ".".join(map(str, _NEWEST_TESTED))
        message = (
            f"autochunk is tested up to PyTorch {newest}, and this is {version}. "
            "What it cannot chunk there is compiled unchunked, with a warning."
        )
        warnings.warn(message, ChunkingWarning, stacklevel=3)


def warn_if_untested() -> None:
    _warn_once(str(torch.__version__))


def describe(error: Exception) -> str:
    return f"PyTorch {torch.__version__} has changed an API that autochunk uses ({error!r})"


@contextlib.contextmanager
def tolerating(consequence: str) -> Iterator[None]:
    """Leaves the block, with a warning, if a private API has moved. It must run no user's code."""
    try:
        yield
    except MOVED as error:
        message = f"autochunk: {consequence}: {describe(error)}"
        warnings.warn(message, ChunkingWarning, stacklevel=3)
