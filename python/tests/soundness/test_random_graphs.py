"""The fuzzer's graphs, with their loops lowered and run as the PyTorch front runs them."""

import json
import os

import torch
from support import cli
from tiling import DEVICE, run_uncompiled
from torch.utils._python_dispatch import TorchDispatchMode

from autochunk import _core
from autochunk._bridge import _decode, _sizes
from autochunk._bridge._encode import DTYPES
from autochunk._debug import _verify
from autochunk._opcheck._call import OpCheckError, expect_same

FIRST, COUNT = os.environ.get("AUTOCHUNK_SEEDS", "0+60").split("+")


def made_up(type_, sizes):
    if "size" in type_:
        return sizes[type_["size"]]
    shape, dtype = _sizes.evaluate(type_["shape"], sizes), DTYPES[type_["dtype"]]
    # Only 0 is sure to be in range as an index.
    value = torch.zeros(shape) if dtype == torch.int64 else torch.randn(shape) * 0.7
    return value.to(type_["device"], dtype)


def run(graph, inputs, programs):
    torch.manual_seed(1)
    return run_uncompiled(graph, inputs, programs)


def is_near(got, want, floats):
    try:
        expect_same("", got, want, floats)
    except OpCheckError:
        return False
    return True


class AnySoftmaxGradient(TorchDispatchMode):
    """On a GPU, its type may differ from its input's only as float32 from float16."""

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        if "softmax_backward_data" in op.name():
            return op(*args[:3], args[0].dtype).to(args[3])
        return op(*args, **kwargs or {})


def is_rounding(got, want, graph, inputs, floats):
    """A kernel rounds elsewhere than eager mode, which shows where that is itself far off."""
    torch.manual_seed(1)
    with AnySoftmaxGradient():
        wide = _verify._run(graph, inputs, {}, wide=True)
    is_half = any(each.element_size() == 2 for each in floats)
    for ours, theirs, exact in zip(got, want, wide, strict=True):
        exact = exact.to(theirs.dtype)
        if is_half and not theirs.is_floating_point():
            # A near tie may go either way.
            if (ours != exact).sum() > 1 + exact.numel() / 20:
                return False
        elif is_near([theirs], [exact], floats) and not is_near([ours], [exact], floats):
            return False
    return True


def check(cases, counts):
    """Returns for how many of the cases' reports `counts` holds."""
    checked, faults = 0, []
    for case in cases:
        graph, sizes = case["graph"], case["sizes"]
        flags = [flag for flag in case["flags"] if flag != "--unroll"]
        answer = _core.chunk(
            graph, [*flags, f"--as-device={'cuda' if case['seed'] % 2 else 'cpu'}"]
        )
        if answer["graph"] is None or not counts(answer["report"]):
            continue
        checked += 1
        torch.manual_seed(case["seed"])
        inputs = {node["name"]: made_up(node["type"], sizes) for node in _decode.inputs(graph)}
        floats = [value for value in inputs.values() if torch.is_tensor(value)]
        want = run(graph, inputs, {})
        try:
            got = run(answer["graph"], inputs, answer["programs"])
            if "--kernels" not in flags or not is_rounding(got, want, graph, inputs, floats):
                expect_same("", got, want, floats)
        except (OpCheckError, RuntimeError) as error:
            faults.append(f"seed {case['seed']}: {error}"[:200])
    print(f"{checked} of {len(cases)} graphs were checked")
    assert not faults, "\n".join(faults)
    return checked


def listed(*flags):
    return cli("_fuzz", "--list", "--seed", FIRST, "--count", COUNT, *flags).stdout


def test_lowered_loops_agree_with_the_graph():
    assert check(json.loads(listed()), lambda _: True) > int(COUNT) / 3


def test_kernels_agree_with_the_graph(kernels):
    def has_kernels(report):
        return any(region["kernels"] for region in report["regions"])

    text = listed("--kernels")
    if DEVICE == "cuda":
        text = text.replace('"cpu"', '"cuda:0"').replace("type='cpu'", "type='cuda', index=0")
    assert check(json.loads(text), has_kernels) > int(COUNT) / 5
