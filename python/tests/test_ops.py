"""The table of ops, and the rules that the executor has no kernels to check."""

import json
import re

import pytest
import torch
from measure import worst_error
from support import ROOT, cli, run_text
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten


def test_every_core_and_pointwise_op_has_a_rule_or_a_reason():
    listed = set(re.findall(r"`aten\.(\w+)", (ROOT / "docs/ops.md").read_text()))
    missing = set()
    for name in torch._C._dispatch_get_all_op_names():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        if not name.startswith("aten::") or packet in listed:
            continue
        op = getattr(getattr(aten, packet), overload or "default")
        if not op._schema.is_mutable and {torch.Tag.core, torch.Tag.pointwise} & set(op.tags):
            missing.add(packet)
    assert not missing


def convolve(x):
    return aten.convolution(
        x, torch.ones(5, 3, 2, 2), None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1
    )


BATCHED = {
    "convolution": convolve,
    "layer_norm": lambda x: aten.native_layer_norm(x, [8, 8], None, None, 1e-5)[0],
    "avg_pool2d": lambda x: aten.avg_pool2d(x, [2, 2], [1, 1]),
    "avg_pool2d_backward": lambda x: aten.avg_pool2d_backward(
        x[..., 1:, 1:], x, [2, 2], [1, 1], [0, 0], False, True, None
    ),
    "avg_pool3d": lambda x: aten.avg_pool3d(x, [2, 2, 2], [1, 1, 1]),
    "adaptive_avg_pool2d": lambda x: aten._adaptive_avg_pool2d(x, [7, 7]),
    "max_pool2d": lambda x: aten.max_pool2d_with_indices(x, [2, 2], [1, 1])[0],
    "max_pool3d": lambda x: aten.max_pool3d_with_indices(x, [2, 2, 2], [1, 1, 1])[0],
    "reflection_pad2d": lambda x: aten.reflection_pad2d(x, [1, 2, 0, 1]),
    "replication_pad3d": lambda x: aten.replication_pad3d(x, [1, 0, 0, 1, 1, 0]),
    "upsample": lambda x: aten.upsample_bilinear2d.default(x, [9, 9], False),
    "grid_sampler": lambda x: aten.grid_sampler_2d(x, x[..., :2].tanh(), 0, 0, False),
    "cdist": lambda x: aten._cdist_forward(x.flatten(1, 2), x.flatten(1, 2).sin(), 1.0, None),
}


@pytest.mark.parametrize("name", BATCHED)
def test_batched_ops_run_in_chunks(name, tmp_path):
    def fn(a, b):
        return (BATCHED[name](a * b).flatten(1).square().sum(1),)

    inputs = torch.randn(23, 3, 1, 1), torch.randn(8, 8)
    text = make_fx(fn)(*inputs).print_readable(print_output=False)
    report = tmp_path / "report.json"
    done = cli("opt", "-", "-o", "-", "--num-chunks=6", "--unroll", "--report", report, stdin=text)
    assert done.returncode == 0, done.stderr
    assert json.loads(report.read_text())["regions"], done.stderr
    assert worst_error(run_text(done.stdout, inputs), fn(*inputs)) < 1e-5
