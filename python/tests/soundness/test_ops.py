"""Every op that is registered: its place in the table, its rule and its kernel."""

import json
import re
import sys

import pytest
import torch
import torch.nn.functional as F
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


def cli_passes(*arguments):
    done = cli(*arguments)
    assert done.returncode == 0, done.stdout.partition("\n\n")[2] + done.stderr
    return [line.split("  ")[0] for line in done.stdout.splitlines() if "ok (" in line]


def test_every_rule_is_true():
    assert len(cli_passes("opcheck")) > 300


FAILURES_BEFORE_2_12 = [
    f"aten.native_group_norm{test}@torch-cpu | xfail | it needs contiguous operands"
    for test in (".default | out", ".default | valid", "_backward.default | valid-agrees")
]
MENDED_BY_2_16 = (
    "aten.avg_pool2d_backward.default | invalid:",
    "aten.special_airy_ai.",
    "aten.special_bessel_",
)


def failures_of_this_pytorch():
    """None where the binary's own list holds."""
    lines = (ROOT / "opcheck/failures.txt").read_text().splitlines()
    if torch.__version__ < "2.12":
        return sorted([*lines, *FAILURES_BEFORE_2_12])
    if torch.__version__ >= "2.16":
        return [line for line in lines if not line.startswith(MENDED_BY_2_16)]
    return None


@pytest.mark.parametrize("flags", [[], ["--invalid"], ["--out"]])
def test_the_executor_agrees_with_pytorch(flags, monkeypatch, tmp_path):
    if lines := failures_of_this_pytorch():
        (path := tmp_path / "failures.txt").write_text("\n".join(lines))
        flags = [*flags, "--failures", path]
    monkeypatch.setenv("AUTOCHUNK_PYTHON", sys.executable)
    assert len(cli_passes("spec", *flags, "--devices", "eigen", "torch-cpu")) > 200


def chunked_and_verified(fn, inputs, tmp_path):
    """Returns the error of the unrolled graph in PyTorch, and the report."""
    text = make_fx(fn)(*inputs).print_readable(print_output=False)
    report = tmp_path / "report.json"
    flags = ["--num-chunks=6", "--unroll", "--verify", "--strict", "--report", report]
    done = cli("opt", "-", "-o", "-", *flags, stdin=text)
    assert done.returncode == 0, done.stderr
    return worst_error(run_text(done.stdout, inputs), fn(*inputs)), json.loads(report.read_text())


def convolved(x, w):
    return F.max_pool2d(F.conv2d(x, w, padding=1), 2)


# Each makes [N, 32, ...] from [N, 2, 8, 8].
LAYERS = {
    "convolution and pooling": convolved,
    "transposed": lambda x, w: F.conv_transpose2d(x, w.transpose(0, 1), stride=2),
    "group norm": lambda x, w: F.group_norm(F.conv2d(x, w), 4, w[:, 0, 0, 0], w[:, 1, 1, 1]),
    "layer norm": lambda x, w: F.layer_norm(F.conv2d(x, w), [6], w[:6, 0, 0, 0], w[:6, 1, 1, 1]),
    "special functions": lambda x, w: torch.special.i0e(F.conv2d(x, w)).exp().lgamma(),
}


@pytest.mark.parametrize("name", LAYERS)
def test_batched_ops_and_their_gradients_run_in_chunks(name, tmp_path):
    def step(x, w):
        loss, gradients = torch.func.vjp(lambda w: LAYERS[name](x, w).sin().sum(), w)
        return loss, *gradients(torch.ones_like(loss))

    inputs = torch.randn(24, 2, 8, 8).double(), torch.randn(32, 2, 3, 3).double() / 4
    error, report = chunked_and_verified(step, inputs, tmp_path)
    assert error < 1e-9
    assert report["peak_after"] < report["peak_before"] / 3
