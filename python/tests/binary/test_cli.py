"""The binary, as a user meets it, with PyTorch as the judge of what it writes."""

import dataclasses
import json

import pytest
import torch
import zoo
from case import SIZES
from dump import printed_graph
from measure import worst_error
from support import ROOT, SMALL, cli, run_text

import autochunk
from autochunk._bridge._encode import DTYPES

EXAMPLE = ROOT / "tests/graphs/traps/prime_rows.fx"


def random_inputs(path):
    graph = json.loads(path.read_text())
    for node in graph["nodes"]:
        if node["op"] == "placeholder":
            shape, dtype = node["type"]["shape"], DTYPES[node["type"]["dtype"]]
            if node["name"].startswith("tangents"):
                yield -0.3 - torch.rand(shape)
            elif dtype.is_floating_point:
                yield 0.5 * torch.randn(shape) if len(shape) > 1 else 0.5 + torch.rand(shape)
            else:
                yield torch.randint(1, 400, shape)


@pytest.mark.parametrize("name", zoo.HEAD_LOSSES + zoo.STAGED + zoo.INFERENCE)
def test_unrolled_output_runs_in_pytorch_and_matches(name, tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "small", dataclasses.replace(SMALL, seq=128, vocab=1201))
    # PyTorch has no eager kernel for the narrow iota in its own graph of torch.eye.
    text = printed_graph(name, "small", dynamic=False)
    text = text.replace("torch.uint16", "torch.int64").replace("u16[", "i64[")
    assert cli("opt", "-", "-o", tmp_path / "g.json", "--num-chunks=1", stdin=text).returncode == 0
    original = cli("opt", tmp_path / "g.json", "-o", "-", "--num-chunks=1").stdout
    chunked = cli("opt", "-", "-o", "-", "--num-chunks=7", "--unroll", "--verify", stdin=text)
    assert chunked.returncode == 0 and "verified" in chunked.stderr
    inputs = list(random_inputs(tmp_path / "g.json"))
    assert worst_error(run_text(chunked.stdout, inputs), run_text(original, inputs)) <= 1e-4


def test_opt_run_and_verify(tmp_path):
    out, report = tmp_path / "out.json", tmp_path / "report.json"
    assert cli("opt", EXAMPLE, "-o", out, "--memory-budget=25%", "--report", report).returncode == 0
    predicted = json.loads(report.read_text())
    assert json.loads(cli("run", out, "--json").stdout)["peak_bytes"] == predicted["peak_after"]
    assert predicted["peak_after"] * 4 <= predicted["peak_before"]
    assert cli("verify", EXAMPLE, out).returncode == 0
    out.write_text(out.read_text().replace("aten.exp.", "aten.exp2."))
    assert cli("verify", EXAMPLE, out).returncode == 1


def test_a_malformed_file_gives_its_place_and_no_output(tmp_path):
    bad = tmp_path / "bad.fx"
    bad.write_text("def forward(self, x):\n    y = aten.exp(z)\n    return y\n")
    done = cli("opt", bad, "-o", tmp_path / "out.fx")
    assert (done.returncode, done.stderr) == (2, f"autochunk: {bad}:2:18: `z` is not defined\n")
    assert list(tmp_path.iterdir()) == [bad]


def test_strict_fails_without_writing(tmp_path):
    done = cli("opt", EXAMPLE, "-o", tmp_path / "out.fx", "--memory-budget=1k", "--strict")
    assert done.returncode == 1 and "the least possible" in done.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["opt", EXAMPLE], "needs -o"),
        (["opt", EXAMPLE, "-o", "x.txt"], "must end in"),
        (["explain", EXAMPLE, "--chunks=2"], "unknown flag --chunks"),
        (["explain", EXAMPLE, "--num=2"], "unknown flag --num"),
        (["opt", "--output=", EXAMPLE, EXAMPLE], "expected 1 graph file, got 2"),
        (["explain", EXAMPLE, "--size", "s9=2"], "no size `s9`"),
        (["run", ROOT / "tests/graphs/linear_ce.dynamic.fx"], "s12, s15, s75"),
        (["run", ROOT / "tests/graphs/hf_gpt2.fx"], "flash_attention"),
        (["explain", EXAMPLE, f"--num-chunks={2**63}"], "below 2^63"),
        (["explain", EXAMPLE, f"--size=s0={2**64 + 1}"], "below 2^63"),
        (["explain", EXAMPLE, f"--graph={2**64 + 1}"], "--graph takes"),
        (["run", EXAMPLE, f"--seed={2**64}"], "below 2^64"),
        (["opcheck", "neg", f"--count={2**32 + 1}"], "below 2^31"),
        (["run", "missing.fx"], "No such file"),
        (["optimise"], "unknown command"),
    ],
)
def test_bad_usage_names_the_cause(arguments, cause):
    done = cli(*arguments)
    assert done.returncode == 2 and cause in done.stderr


def test_version():
    assert autochunk.__version__ == (ROOT / "VERSION").read_text().strip()
