"""Runs graphs in PyTorch for the binary, which carries this file. It needs nothing else of ours.

The arguments are a device and modules to import. Standard input is a socket, on which each
request is a line of JSON and each reply a line of words:

    ready                        at the start, or else why not
    refused MESSAGE
    lacks                        the op has no variant that takes a buffer
    done N MUTATED... RESULT...  where a result is: DTYPE RANK SIZE... ALIASED_INPUT xBYTES
    last REPLY                   after which the worker has to be started again
"""

import importlib
import json
import os
import socket
import sys
import warnings
from typing import Any


def decoded(encoded: Any, device: str) -> Any:
    if isinstance(encoded, int):
        return encoded
    name, shape, strides, offset, data = encoded
    storage = torch.tensor(list(bytes.fromhex(data)), dtype=torch.uint8, device=device)
    tensor = torch.empty(0, dtype=getattr(torch, name.removeprefix("torch.")), device=device)
    return tensor.set_(storage.untyped_storage(), offset, shape, strides)


def bytes_of(tensor: Any) -> bytes:
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    dense.view(tensor.shape).copy_(tensor)
    return bytes(dense.view(torch.uint8).tolist())


def out_variant(op: Any) -> tuple[Any, list[str]] | None:
    """The overload that is `op` with buffers, and their names."""

    def inputs(overload: Any) -> list[str]:
        return [
            f"{each.type} {each.name}" for each in overload._schema.arguments if not each.is_out
        ]

    for name in op.overloadpacket.overloads():
        other = getattr(op.overloadpacket, name)
        outs = [each.name for each in other._schema.arguments if each.is_out]
        if outs and inputs(other) == inputs(op) and len(outs) == len(op._schema.returns):
            return other, outs
    return None


def run_into(forward: Any, inputs: list[Any], buffers: list[Any], adds: bool) -> bool:
    """Runs the graph's one call so that it writes or adds to `buffers`, if it can."""
    redirected = []

    class Redirect(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if not isinstance(op, torch._ops.OpOverload):
                return op(*args, **(kwargs or {}))
            if adds:
                redirected.append(op)
                return (buffers[0].addmm_ if buffers[0].dim() == 2 else buffers[0].baddbmm_)(*args)
            variant = out_variant(op)
            if variant is None or len(variant[1]) != len(buffers):
                return op(*args, **(kwargs or {}))
            redirected.append(op)
            return variant[0](
                *args, **(kwargs or {}), **dict(zip(variant[1], buffers, strict=True))
            )

    with Redirect():
        forward(*inputs)
    return bool(redirected)


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def answer(request: Any, device: str) -> str:
    inputs = [decoded(each, device) for each in request["inputs"]]
    results = [decoded(each, device) for each in request["buffers"]]
    tensors = tensors_in(inputs)
    before = [bytes_of(tensor) for tensor in tensors]
    scope: dict[str, Any] = {"inf": float("inf"), "nan": float("nan")}
    exec(request["graph"], scope)
    scope["device"] = lambda **_: torch.device(device)
    forward = scope["GraphModule"]().forward
    try:
        if not results:
            results = tensors_in(forward(*inputs))
        elif not run_into(forward, inputs, results, request["adds"]):
            return "lacks"
        data = [bytes_of(result) for result in results]
    except Exception as error:
        # An assertion in a kernel spoils the GPU's context for good.
        prefix = "last " if "CUDA error" in str(error) else ""
        return f"{prefix}refused {type(error).__name__}: {error}".splitlines()[0]
    mutated = [i for i, tensor in enumerate(tensors) if bytes_of(tensor) != before[i]]
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    words = ["done", len(mutated), *mutated]
    for result, content in zip(results, data, strict=True):
        address = result.untyped_storage().data_ptr()
        alias = storages.index(address) if address and address in storages else -1
        words += [result.dtype, result.dim(), *result.shape, alias, f"x{content.hex()}"]
    return " ".join(map(str, words))


channel = socket.socket(fileno=0).makefile("rw", encoding="utf-8")
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
try:
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if sys.argv[1] != "cpu":
        torch.set_default_device(torch.empty(1, device=sys.argv[1]).device)
        torch.backends.cudnn.allow_tf32 = False
    for module in sys.argv[2:]:
        if module.endswith(".py"):
            sys.path.insert(0, os.path.dirname(module))
            module = os.path.basename(module).removesuffix(".py")
        importlib.import_module(module)
except Exception as error:
    hint = "; set AUTOCHUNK_PYTHON to a Python that has it" if "torch" not in sys.modules else ""
    print(f"{error!r}{hint}", file=channel, flush=True)
else:
    print("ready", file=channel, flush=True)
    for line in channel:
        print(answer(json.loads(line), sys.argv[1]), file=channel, flush=True)
os._exit(0)
