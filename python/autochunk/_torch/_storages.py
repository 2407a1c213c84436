"""Storages, their versions, and sharing them copy-on-write."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def storage_id(tensor: Tensor) -> int:
    return int(torch._C._storage_id(tensor))  # type: ignore[attr-defined]


def version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def copy_on_write(tensor: Tensor) -> Tensor | None:
    """A copy that takes no memory until either side is written to, if the storage allows one."""
    # NumPy, mapped files and other processes keep pointers of their own.
    storage = tensor.untyped_storage()
    if not storage.resizable() or (tensor.is_cpu and storage.is_shared()):
        return None
    try:
        copy = tensor._lazy_clone()
    except RuntimeError:
        return None
    vars(storage)["resize_"] = functools.partial(_resize_unshared, weakref.ref(storage))
    return copy


def unshare(storage: torch.UntypedStorage) -> None:
    """Ends copy-on-write, at no cost if the copies are gone.

    PyTorch 2.14 fails on the next write to a storage that was resized before this, as FSDP does.
    """
    if vars(storage).pop("resize_", None) is not None:
        storage.data_ptr()


def _resize_unshared(reference: Callable[[], Any], size: int) -> Any:
    storage = reference()
    unshare(storage)
    return storage.resize_(size)


def shares_data(copy: Tensor, tensor: Tensor) -> bool:
    """For a result of `copy_on_write`. Unlike data_ptr, this does not count as a write."""
    address = torch._C._data_address  # type: ignore[attr-defined]
    return bool(address(copy) == address(tensor))
