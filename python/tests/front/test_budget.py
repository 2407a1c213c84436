"""A budget holds for the whole call, or the user is told."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from measure import MIB, peak_bytes, step
from support import error_of, head, last_report, linear_ce
from torch.utils.checkpoint import checkpoint

import autochunk


def peak(fn, inputs):
    step(fn, inputs)
    return peak_bytes(lambda: step(fn, inputs), "cpu") / MIB


def block(x, up, bias, down):
    return x + F.layer_norm(F.gelu(F.linear(x, up, bias)) @ down, (32,))


def stack(x, *weights, run=block):
    for start in range(0, len(weights), 3):
        x = run(x, *weights[start : start + 3])
    return x.square().mean()


def stack_inputs(layers=6):
    shapes = [(96, 32), (96,), (96, 32)] * layers
    return [torch.randn(4096, 32), *((torch.randn(each) / 8).requires_grad_() for each in shapes)]


def test_a_budget_alone_chooses_what_to_recompute():
    def fn(x, *weights):
        return stack(
            x,
            *weights,
            run=lambda x, up, bias, _: x + F.linear(x, up[:32], bias[:32]).sin().roll(1, 0),
        )

    inputs = stack_inputs(layers=12)
    fast = autochunk.compile(fn, memory_budget="7MiB", strict=True)
    assert error_of(fast, fn, inputs) < 1e-5
    report, measured = last_report(), peak(fast, inputs)
    assert report.peak_before > 12 * MIB and not report.regions
    assert sum(each["count"] for each in report.recomputed) > 10
    assert "recomputed `" in str(report) and report.curve[-1]["recomputed_bytes"] > 0
    assert 0.85 * report.peak_after / MIB <= measured <= 7

    # Eager's backward does not read a bias, so it may be overwritten.
    want, loss = step(fn, inputs), fast(*inputs)
    for bias in inputs[2::3]:
        bias.data.zero_()
    got = torch.autograd.grad(loss, inputs[1])[0]
    torch.testing.assert_close(got / got.norm(), -want[1] / want[1].norm())


def test_a_recomputed_loop_does_not_read_an_input_that_was_overwritten_since():
    def gated(x, w, teacher):
        for _ in range(4):
            x = ((x @ w) * (x.detach() @ teacher).sigmoid() @ w).tanh()
        return x.square().mean()

    def gradients(fn):
        torch.manual_seed(0)
        x, w, teacher = torch.randn(600, 16), torch.randn(16, 16) / 4, torch.randn(16, 16) / 4
        loss = fn(x.requires_grad_(), w.requires_grad_(), teacher)
        teacher.data.zero_()
        return torch.autograd.grad(loss, (x, w))

    with pytest.warns(UserWarning, match="budget"):
        got = gradients(autochunk.compile(gated, memory_budget="5%"))
    assert last_report().regions and last_report().recomputed
    torch.testing.assert_close(got, gradients(gated), rtol=1e-4, atol=1e-8)


def test_checkpoints_are_predicted_and_kept():
    def fn(*inputs):
        return stack(*inputs, run=lambda *each: checkpoint(block, *each, use_reentrant=False))

    inputs = stack_inputs()
    fast = autochunk.compile(fn, num_chunks=8, strict=True)
    assert error_of(fast, fn, inputs) < 1e-5
    plain, ours = peak(torch.compile(fn), inputs), peak(fast, inputs)
    assert ours < plain
    assert last_report().peak_before / MIB == pytest.approx(plain, rel=0.15)
    assert last_report().peak_after / MIB == pytest.approx(ours, rel=0.15)
    assert "(6 times)" in " ".join(str(last_report()).split())


def test_a_side_effect_in_a_checkpoint_does_not_break_the_graph():
    calls = []

    def counted(h, w, y):
        calls.append(1)
        return linear_ce(h, w, y)

    def fn(*inputs):
        return checkpoint(counted, *inputs, use_reentrant=False)

    fast, inputs = autochunk.compile(fn, num_chunks=4, strict=True, fullgraph=True), head()
    step(fast, inputs)
    assert len(calls) == 1
    assert error_of(fast, linear_ce, inputs) < 1e-5


def test_short_batches_and_then_longer_ones():
    fast = autochunk.compile(linear_ce, memory_budget="16MiB", strict=True)
    for rows in (256, 300, 310, 3000):
        assert peak(fast, head(rows, 4000, 32)) <= 16
    planned = last_report()
    assert peak(fast, head(4000, 4000, 32)) <= 16
    assert last_report() is planned
    with pytest.raises(autochunk.ChunkingError, match="cannot be met"):
        fast(*head(200_000, 4000, 32))


def test_a_size_with_a_given_range_that_outgrows_its_plan():
    fast = autochunk.compile(linear_ce, memory_budget="16MiB")
    h, w, y = head(100, 4000, 32)
    for each in (h, y):
        torch._dynamo.mark_dynamic(each, 0, min=2, max=4000)
    fast(h, w, y)
    with pytest.warns(autochunk.ChunkingWarning, match="outgrown its plan"):
        fast(*head(3000, 4000, 32))


def test_graphs_that_each_fit_and_together_would_not():
    loss_of = torch.compiler.disable(
        lambda h, w, y, scale: compiled(scale * h, w, y), recursive=False
    )

    def compiled(h, w, y):
        return linear_ce(h, w, y)

    def one(h, w, y):
        total = linear_ce(h, w, y)
        torch._dynamo.graph_break()
        total = total + linear_ce(2 * h, w, y)
        torch._dynamo.graph_break()
        total = total + linear_ce(3 * h, w, y)
        torch._dynamo.graph_break()
        return total + linear_ce(4 * h, w, y)

    def many(h, w, y):
        total = 0
        for scale in torch.arange(1.0, 7).unbind():
            total = total + loss_of(h, w, y, scale)
        return total

    inputs = head(300, 4000, 32)
    assert peak(autochunk.compile(one, memory_budget="16MiB", strict=True), inputs) <= 16
    # One graph that is run many times could not know of the later ones.
    fast = autochunk.compile(many, memory_budget="16MiB")
    with pytest.warns(autochunk.ChunkingWarning, match="From the next call on"):
        step(fast, inputs)
    assert peak(fast, inputs) <= 16


def test_large_values_in_code_that_is_not_compiled():
    def fn(h, w, y):
        return torch.compiler.disable(linear_ce)(h, w, y).cos()

    with pytest.warns(autochunk.ChunkingWarning, match="run uncompiled"):
        autochunk.compile(fn, memory_budget="4MiB")(*head(300, 4000, 32))
    with warnings.catch_warnings():
        warnings.simplefilter("error", autochunk.ChunkingWarning)
        autochunk.compile(fn, memory_budget="64MiB")(*head(300, 4000, 32))


def test_a_call_of_which_nothing_is_compiled():
    layers = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())

    def fn(x):
        for layer in layers:
            torch._dynamo.graph_break()
            x = layer(x)
        return x

    with torch.no_grad(), pytest.raises(autochunk.ChunkingError, match="no part of this call"):
        autochunk.compile(fn, memory_budget="1MiB", strict=True)(torch.randn(4, 8))


def test_a_library_kernels_own_memory_counts():
    def fn(h, w):
        return torch.cdist(h, w, p=1).logsumexp(1).sum()

    assert peak(autochunk.compile(fn, memory_budget="8MiB", strict=True), head(1024, 2000)[:2]) <= 8


def test_what_blocks_a_budget_comes_first_and_nothing_contradicts_it():
    report = autochunk.explain(stack, *stack_inputs(), memory_budget="1MiB")
    assert "[budget-not-met]" in str(report).split("\n\n")[1]
    assert "does not call for it" not in " ".join(str(report).split())
    roomy = autochunk.explain(stack, *stack_inputs(), memory_budget="1GiB")
    assert max(remark["count"] for remark in roomy.remarks) >= 5 > len(roomy.remarks)


def test_a_models_only_output_is_not_offered_for_dropping():
    (remark,) = autochunk.explain(lambda h, w, y: h @ w.T, *head()).remarks
    assert remark["code"] == "returned"
    assert "drop" not in remark["help"] and "defer" in remark["help"]


def test_explain_follows_a_mask_or_says_that_it_cannot():
    def by_labels(h, w, y):
        keep = y % 4 == 0
        return linear_ce(h[keep], w, y[keep])

    def by_values(h, w, y):
        keep = h[:, 0] > 0
        return linear_ce(h[keep], w, y[keep])

    def overwritten(h, w, y):
        keep = y % 4 == 0
        keep[:100] = False
        return linear_ce(h[keep], w, y[keep])

    h, w, _ = head(4000)
    y = torch.arange(4000) % 400
    (region,) = autochunk.explain(by_labels, h, w, y, num_chunks=4).regions
    assert region["value"]["type"] == "f32[1000, 403]"
    for fn in (by_values, overwritten):
        assert autochunk.explain(fn, h, w, y).remarks[0]["code"] == "unknown-size"


def test_the_device_profile_can_be_overridden(monkeypatch):
    def chunks():
        (region,) = autochunk.explain(linear_ce, *head(4096, 8000, 64)).regions
        return region["loops"][0]["chunks"]

    usual = chunks()
    monkeypatch.setenv("AUTOCHUNK_DEVICE_PROFILE", "launch=1e-3")
    assert chunks() < usual
    monkeypatch.setenv("AUTOCHUNK_DEVICE_PROFILE", "speed=9")
    with pytest.raises(ValueError, match="has no `speed`"):
        autochunk.compile(linear_ce)
