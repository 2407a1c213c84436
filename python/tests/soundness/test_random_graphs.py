"""The fuzzer's graphs, with their loops lowered and run as the PyTorch front runs them."""

import json
import os

import torch
from support import cli

from autochunk import _core
from autochunk._bridge import _decode, _sizes
from autochunk._bridge._encode import DTYPES
from autochunk._debug import _verify
from autochunk._loops import _program, _segment
from autochunk._opcheck._call import OpCheckError, expect_same

FIRST, COUNT = os.environ.get("AUTOCHUNK_SEEDS", "0+60").split("+")


def made_up(type_, sizes):
    if "size" in type_:
        return sizes[type_["size"]]
    shape, dtype = _sizes.evaluate(type_["shape"], sizes), DTYPES[type_["dtype"]]
    # Only 0 is sure to be in range as an index.
    return (
        torch.zeros(shape, dtype=dtype)
        if dtype == torch.int64
        else (torch.randn(shape) * 0.7).to(dtype)
    )


def run(graph, inputs, programs):
    torch.manual_seed(1)
    return _verify._run(graph, inputs, programs)


def test_lowered_loops_agree_with_the_graph(monkeypatch):
    # Compiling would take seconds for each; the order of reads and writes is the same without.
    monkeypatch.setattr(
        _program, "Segment", lambda graph, writes, _: _segment.Segment(graph, writes, False)
    )
    listed = json.loads(cli("_fuzz", "--list", "--seed", FIRST, "--count", COUNT).stdout)
    chunked, faults = 0, []
    for case in listed:
        graph, sizes = case["graph"], case["sizes"]
        flags = [flag for flag in case["flags"] if flag != "--unroll"]
        answer = _core.chunk(
            graph, [*flags, f"--as-device={'cuda' if case['seed'] % 2 else 'cpu'}"]
        )
        if answer["graph"] is None:
            continue
        chunked += 1
        torch.manual_seed(case["seed"])
        inputs = {node["name"]: made_up(node["type"], sizes) for node in _decode.inputs(graph)}
        floats = [value for value in inputs.values() if torch.is_tensor(value)]
        want = run(graph, inputs, {})
        try:
            expect_same("", run(answer["graph"], inputs, answer["programs"]), want, floats)
        except (OpCheckError, RuntimeError) as error:
            faults.append(f"seed {case['seed']}: {error}"[:200])
    assert not faults, "\n".join(faults)
    assert chunked > len(listed) / 3
