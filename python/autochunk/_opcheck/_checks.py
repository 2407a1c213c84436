"""The checks of autochunk.opcheck. Each raises OpCheckError or NotApplicable, or passes."""

import functools
import json
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.autograd import gradcheck

from .. import _core, _rules
from .._bridge import _decode, _encode, _sizes
from .._compile import compile
from .._core import Json
from .._torch import _graphs, _ops
from .._torch._ops import tensors_in
from ._call import Call, NotApplicable, OpCheckError, describe, expect_same, largest


def _pytorch_says(test: str, call: Call) -> Exception | None:
    outcomes = torch.library.opcheck(
        call.op, call.args, call.kwargs, test_utils=test, raise_exception=False
    )
    return failure if isinstance(failure := outcomes[test], Exception) else None


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _bytes(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def schema(call: Call) -> None:
    """It writes to, and returns views of, only those arguments that its schema says.

    PyTorch's own check compares by `allclose`, and so misses a step of a counter or a weight decay.
    """
    before, after = call.detached(), call.detached()
    results = [result for result in tensors_in(after()) if result.numel()]
    names = _ops.parameter_names(call.op)
    old, new = (dict(zip(names, c.args, strict=False)) | c.kwargs for c in (before, after))
    for name in new:
        for was, now in zip(tensors_in(old[name]), tensors_in(new[name]), strict=True):
            same = (was.shape, was.stride()) == (now.shape, now.stride())
            is_kept = same and torch.equal(_bytes(was), _bytes(now))
            if not is_kept and name not in _ops.written_parameters(call.op):
                raise OpCheckError(f"it writes to `{name}`, which its schema does not declare")
            is_shared = _address(now) in map(_address, results)
            if is_shared and name not in _ops.aliased_parameters(call.op):
                raise OpCheckError(f"a result shares the storage of `{name}`")
    is_view = bool(_ops.aliased_parameters(call.op))
    if not is_view and len(set(map(_address, results))) < len(results):
        raise OpCheckError("two results share their storage")


def fake_tensor(call: Call) -> None:
    """Its fake kernel gives the types that the real one does, also from symbolic sizes."""
    fakes = tensors_in(_ops.run_symbolic(call.op, call.args, call.kwargs))
    for index, (fake, real) in enumerate(zip(fakes, tensors_in(call.detached()()), strict=False)):
        shape, strides = (
            [size if isinstance(size, int) else _graphs.hint(size) for size in sizes]
            for sizes in (fake.shape, fake.stride())
        )
        # None is a size that depends on the data.
        if fake.dtype != real.dtype or (None not in shape and shape != [*real.shape]):
            given = f"{str(fake.dtype).removeprefix('torch.')}{shape}"
            raise OpCheckError(
                f"result {index} is {describe(real)}, but the fake kernel gives {given}"
            )
        used = [dim for dim, size in enumerate(real.shape) if size > 1 and real.numel()]
        if None not in shape and any(strides[dim] != real.stride(dim) for dim in used):
            message = f"has strides {list(real.stride())}, but the fake kernel's {strides}"
            raise OpCheckError(f"result {index} {message}")
    if failure := _pytorch_says("test_faketensor", call.detached()):
        try:
            schema(call)
        except OpCheckError:
            return  # A false view is for that check to report.
        raise OpCheckError(str(failure)) from failure


# The rule. The core says what it claims, as pairs of graphs that must agree.


def _graph_of(call: Call) -> Json:
    graph = fx.Graph()
    names = _ops.parameter_names(call.op)

    def as_inputs(name: str, value: Any) -> Any:
        def add(tensor: Tensor) -> fx.Node:
            node = graph.placeholder("self_" if name == "self" else name)
            node.meta["val"] = tensor
            return node

        return _ops.map_tensors(add, value)

    args = tuple(map(as_inputs, names, call.args))
    kwargs = {name: as_inputs(name, value) for name, value in call.kwargs.items()}
    result = graph.call_function(call.op, args, kwargs)
    result.meta["val"] = call.detached()()
    graph.output((result,))
    return _encode.encode(graph)


def _evaluate(graph: Json, tensors: Sequence[Tensor], sizes: dict[str, int]) -> list[Tensor]:
    values: dict[str, Any] = {}
    remaining = iter(tensors)
    *nodes, output = graph["nodes"]
    for node in nodes:
        if node["op"] != "placeholder":
            args, kwargs = _decode.arguments(node, values)
            values[node["name"]] = _decode.target(node["target"])(*args, **kwargs)
        elif "size" in node["type"]:
            values[node["name"]] = sizes[node["type"]["size"]]
        else:
            whole = next(remaining)
            part = whole[tuple(map(slice, _sizes.evaluate(node["type"]["shape"], sizes)))]
            values[node["name"]] = part.contiguous() if whole.is_contiguous() else part
    return list(_decode.argument(output["args"][0], values))


def _trials(check: str, call: Call) -> None:
    arguments = ["_torch_trials", "-", f"--check={check}", *_rules.flags()]
    answer = json.loads(_core.call(arguments, json.dumps(_graph_of(call))))
    rule = _rules.rule_of(call.op)
    if not answer["fits"] and rule is not None:
        given = ", ".join(map(describe, call.tensors))
        returned = ", ".join(map(describe, tensors_in(call.detached()())))
        raise OpCheckError(f"the axes {rule.axes!r} do not fit the call: {given} -> {returned}")
    if not answer["fits"]:
        raise NotApplicable("the op has no rule")
    if not answer["trials"]:
        claim = "linearity" if check == "linearity" else "axis of two or more elements"
        raise NotApplicable(f"the rule claims no {claim} for this call")
    for trial in answer["trials"]:
        try:
            expected = _evaluate(trial["expected"], call.detached().tensors, trial["sizes"])
        except Exception:
            if trial["is_narrowed"]:
                continue
            raise
        try:
            actual = _evaluate(trial["actual"], call.detached().tensors, trial["sizes"])
        except Exception as error:
            raise OpCheckError(f"{trial['claim']}: it does not run: {error!r}") from error
        expect_same(trial["claim"], actual, expected, call.tensors, check == "linearity")


# Gradients.


def _weights(results: Sequence[Tensor]) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(result.shape, generator=generator).to(result) for result in results]


def _gradients(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Of a fixed weighted sum of the results."""
    pairs = [(r, w) for r, w in zip(results, _weights(results), strict=True) if r.requires_grad]
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    if not pairs:
        return [torch.zeros_like(tensor) for tensor in inputs]
    outputs, weights = zip(*pairs, strict=True)
    return list(torch.autograd.grad(outputs, inputs, weights, materialize_grads=True))


def _float_results(call: Call) -> list[Tensor]:
    # Autograd lets no op write to a leaf.
    writes = bool(_ops.written_parameters(call.op))
    return [
        r
        for r in tensors_in(call.mapped(torch.clone)() if writes else call())
        if r.is_floating_point()
    ]


def _trained(call: Call) -> list[Tensor]:
    trained = [tensor for tensor in call.tensors if tensor.requires_grad]
    if not trained:
        raise NotApplicable("no input requires a gradient")
    return trained


def autograd_registration(call: Call) -> None:
    """Given inputs that need gradients, it has a backward, registered with autograd."""
    call = call.copy()
    trained = _trained(call)
    if not _float_results(call.detached()):
        raise NotApplicable("no result is a float")
    if failure := _pytorch_says("test_autograd_registration", call):
        message = "it has no autograd kernel; see torch.library.register_autograd"
        raise OpCheckError(message) from failure
    _gradients(_float_results(call), trained)


def _slope_mismatch(call: Call, position: int, gradient: Tensor) -> str | None:
    """Along few directions, so that the size of the argument does not matter."""
    tensors = call.detached().tensors
    x, gradient = tensors[position], gradient.double().nan_to_num(0, 0, 0)
    # So that the slope is not small by chance: half along the gradient, or else several tries.
    count = 1 if largest(gradient) else 3
    noise = torch.randn(count, *x.shape, generator=torch.Generator().manual_seed(1)).to(gradient)
    direction = (noise + 3 * gradient / (largest(gradient) or 1)) * (largest(x) or 1) / 4

    def along(step: float, distance: Tensor) -> Tensor:
        # A step that the argument's type can take exactly.
        exact = ((x + step * direction).to(x.dtype).double() - x).nan_to_num(0, 0, 0) / step
        tensors[position] = torch.empty_like(x).copy_(x + torch.tensordot(distance, exact, 1))
        if tensors[position].requires_grad:
            tensors[position].register_hook(lambda g: g if g is None else g.nan_to_num(0, 0, 0))
        results = _float_results(call.with_tensors(tensors))
        terms = [
            (r.double() * w).flatten() for w, r in zip(_weights(results), results, strict=True)
        ]
        return torch.cat(terms).nan_to_num(0, 0, 0).sum()

    start = torch.zeros(count, dtype=torch.float64, device=x.device, requires_grad=True)
    resolution = torch.finfo(x.dtype).eps ** 0.5
    slack = resolution / 4 * max(map(largest, _float_results(call.detached())))
    options: Any = {"rtol": 0.03, "atol": slack, "nondet_tol": slack, "check_undefined_grad": False}
    # The op may have kinks, and may round more coarsely than its type says.
    steps = [step for step in (1e-6, 1e-4, 1e-3, 1e-2, 5e-2) if step >= resolution / 8]
    for step in steps:
        if gradcheck(
            functools.partial(along, step), start, eps=step, raise_exception=False, **options
        ):
            return None
    ahead = torch.eye(count)[0].to(start) * step
    measured = float(along(step, ahead) - along(step, -ahead))
    predicted = 2 * step * float((gradient * direction[0]).sum())
    return f"predicts a change of {predicted:.4g} where there is one of {measured:.4g}"


def gradient(call: Call) -> None:
    """Its backward agrees with finite differences, in float64 if it takes that."""
    _trained(call)
    wide = call.mapped(
        lambda t: (
            t.detach().double().requires_grad_(t.requires_grad) if t.is_floating_point() else t
        )
    ).copy()
    try:
        call, gradients = wide, _gradients(_float_results(wide), wide.tensors)
    except Exception:
        call = call.copy()
        gradients = _gradients(_float_results(call), call.tensors)
    if not _float_results(call.detached()):
        raise NotApplicable("no result is a float")
    positions = [i for i, tensor in enumerate(call.tensors) if tensor.requires_grad]
    for position, each in zip(positions, gradients, strict=True):
        if (
            each.numel()
            and not each.is_complex()
            and (mismatch := _slope_mismatch(call, position, each))
        ):
            raise OpCheckError(f"the gradient of tensor argument {position} {mismatch}")


def _compiled(dynamic: bool, call: Call) -> None:
    """Under autochunk.compile, its results and gradients are those of eager mode."""

    def as_it_is(*tensors: Tensor) -> list[Tensor]:
        if not writes:
            return tensors_in(call.run_on(tensors))
        written = [tensor.clone() for tensor in tensors]
        return [*tensors_in(call.run_on(written)), *written]

    # Only results that are reduced can exist in chunks.
    def reduced(*tensors: Tensor) -> list[Tensor]:
        results = tensors_in(call.run_on(tensors))
        return [r.to(torch.promote_types(r.dtype, torch.float32)).square().sum() for r in results]

    def observe(function: Callable[..., list[Tensor]]) -> list[Tensor]:
        tensors = call.copy().tensors
        results = function(*tensors)
        floats = [result for result in results if result.is_floating_point()]
        return [*results, *_gradients(floats, tensors)]

    writes = bool(_ops.written_parameters(call.op))
    for function in [as_it_is, *([reduced] if _rules.rule_of(call.op) else [])]:
        # Dynamo compiles one code object only so many times.
        assert isinstance(function, types.FunctionType)
        fresh = types.FunctionType(
            function.__code__.replace(), globals(), closure=function.__closure__
        )
        compiled = compile(fresh, num_chunks=3, dynamic=dynamic, fullgraph=True)
        what = "results, then gradients" + (
            ", of the sum of squares" if function is reduced else ""
        )
        expect_same(what, observe(compiled), observe(function), call.tensors)


CHECKS: dict[str, Callable[[Call], None]] = {
    "schema": schema,
    "fake_tensor": fake_tensor,
    **{
        name: functools.partial(_trials, name)
        for name in ("chunking_static", "chunking_dynamic", "linearity")
    },
    "autograd_registration": autograd_registration,
    "gradient": gradient,
    "compiled_static": functools.partial(_compiled, False),
    "compiled_dynamic": functools.partial(_compiled, True),
}
