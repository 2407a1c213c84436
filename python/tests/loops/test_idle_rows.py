"""Rows whose labels are ignored are not computed."""

import dataclasses

import pytest
import torch
import torch.nn.functional as F
import zoo
from case import Size
from support import error_of
from tiling import DEVICE, FORCED, Tiled

import autochunk
from autochunk._loops import _loop, _program, _segment

SIZE = Size(batch=4, seq=48, hidden=8, vocab=403, dtype=torch.float32, device=DEVICE)


@pytest.fixture
def rows_computed(monkeypatch):
    sizes, call = [], _program.Program.__call__

    def spy(program, scratch, offset, size, *inputs):
        sizes.append(size)
        return call(program, scratch, offset, size, *inputs)

    monkeypatch.setattr(_program.Program, "__call__", spy)
    return sizes


def labelled(count, size=SIZE):
    h, w, y = zoo.flat_head(size)
    y[torch.randperm(len(y))[count:]] = -100
    return h, w, y


def summed(h, w, y, **options):
    return F.cross_entropy(zoo.up(F.linear(h, w)), y, reduction="sum", **options)


@pytest.mark.parametrize(("count", "computed"), [(0, 4), (47, 48), (64, 64), (70, 72), (185, 192)])
@pytest.mark.parametrize("with_kernels", [False, True])
def test_only_labelled_rows_are_computed(count, computed, with_kernels, rows_computed, kernels):
    size = dataclasses.replace(SIZE, dtype=torch.bfloat16) if with_kernels else SIZE
    tiled = Tiled(summed, labelled(count, size), 0, FORCED if with_kernels else [])
    assert [loop["skips"] for loop in tiled.loops] == [True]
    assert tiled.is_right() and sum(rows_computed) == computed


def test_beside_a_kernel_only_wide_values_are_gathered_for_each_chunk(rows_computed, kernels):
    def moves(count):
        inputs = labelled(count, dataclasses.replace(SIZE, dtype=torch.bfloat16))
        tiled = Tiled(summed, inputs, 0, plan="--num-chunks=12")
        with torch.profiler.profile() as profile:
            tiled.step()
        calls = [event.name for event in profile.events()]
        return calls.count("aten::index_select"), calls.count("aten::index_copy_")

    one, five = moves(16), moves(80)
    assert rows_computed == [16] * 6
    # The hidden states, in two shapes, and their gradient; none of the seven narrow values.
    assert (five[0] - one[0], five[1] - one[1]) == (8, 4) and one[0] > 2 and one[1] > 1


@pytest.mark.parametrize("spares_launches", [False, True])
def test_another_number_of_labels_compiles_nothing(spares_launches, monkeypatch):
    gathered = _loop.gathered
    monkeypatch.setattr(_loop, "gathered", lambda *args: gathered(*args[:-1], spares_launches))
    fast = autochunk.compile(summed, num_chunks=12, kernels=False)
    assert error_of(fast, summed, labelled(40)) < 1e-5
    monkeypatch.setattr(_segment.Segment, "_compile", None)
    for count in (25, 90, 133):
        assert error_of(fast, summed, labelled(count)) < 1e-5


def test_with_shifted_logits_and_a_bias(rows_computed):
    def fn(h, w, y, bias):
        logits = F.linear(h.view(4, 48, -1), w, bias)[:, :-1].flatten(0, 1)
        return F.cross_entropy(logits, y.view(4, 48)[:, 1:].flatten())

    assert Tiled(fn, (*labelled(40), SIZE.leaf(403)), flags=[]).is_right()
    assert sum(rows_computed) < 50


def test_with_a_mask_of_the_rows_to_leave_out(rows_computed):
    def fn(h, w, y):
        z = F.linear(h, w)
        return F.cross_entropy(z, y) + z.mean(1).masked_fill(y == -100, 0).sum()

    assert Tiled(fn, labelled(40), flags=[]).is_right()
    assert sum(rows_computed) == 40


def log_likelihoods(z, y):
    return z.log_softmax(-1).gather(1, y[:, None])[:, 0]


@pytest.mark.parametrize("with_kernels", [False, True])
@pytest.mark.parametrize(
    ("dtype", "masked"),
    [
        (torch.bool, lambda z, y, mask: torch.where(mask, log_likelihoods(z, y), 0)),
        (torch.bool, lambda z, y, mask: F.cross_entropy(z, y, reduction="none") * mask),
        (torch.int64, lambda z, y, mask: log_likelihoods(z, y) * mask),
        (torch.float32, lambda z, y, mask: mask * log_likelihoods(z, y).exp()),
    ],
    ids=["where", "booleans", "integers", "floats"],
)
def test_a_mask_of_the_users(dtype, masked, with_kernels, rows_computed, kernels):
    size = dataclasses.replace(SIZE, dtype=torch.bfloat16) if with_kernels else SIZE
    h, w, y = labelled(40, size)

    def fn(h, w, y, mask):
        return masked(zoo.up(h @ w), y, mask).sum() / mask.sum()

    inputs = h, w.detach().T.contiguous().requires_grad_(), y.clamp_min(0), (y >= 0).to(dtype)
    assert Tiled(fn, inputs, 0, FORCED if with_kernels else []).is_right()
    assert sum(rows_computed) == 40


def test_the_gradient_of_a_mask_needs_every_row():
    def fn(h, w, y, weights):
        return (log_likelihoods(F.linear(h, w), y) * weights).sum()

    h, w, y = labelled(40)
    tiled = Tiled(fn, (h, w, y.clamp_min(0), (y >= 0).float().requires_grad_()), flags=[])
    assert tiled.loops and tiled.is_right()


@pytest.mark.parametrize(
    "changed",
    [
        lambda z, y: z.masked_fill(torch.arange(403, device=DEVICE) > 390, -torch.inf),
        lambda z, y: 8 * (z - 0.3 * (torch.arange(403, device=DEVICE) == y[:, None])),
    ],
    ids=["a padded vocabulary", "a margin at the label"],
)
def test_changed_logits_keep_one_loop(changed, rows_computed, kernels):
    def fn(h, w, y):
        return F.cross_entropy(changed(zoo.up(F.linear(h, w)), y), y)

    h, w, y = labelled(40, dataclasses.replace(SIZE, dtype=torch.bfloat16))
    assert Tiled(fn, (h, w, y.clamp_max(390)), 0).is_right()
    assert sum(rows_computed) == 40


def test_verify_allows_a_nan_in_a_skipped_row():
    h, w, y = labelled(40)
    h.detach()[y == -100] = torch.nan
    # So narrow a head would get kernels alone, and no loop.
    fast = autochunk.compile(summed, num_chunks=3, verify=True, strict=True, kernels=False)
    fast(h, w, y).backward()
    assert w.grad.isfinite().all()


@pytest.mark.parametrize(
    "other",
    [
        lambda z, y: z.logsumexp(1).square().mean(),
        lambda z, y: z.detach().amax(1),
        lambda z, y: z.detach().sum(0),
        lambda z, y: torch.where(y.roll(1) != -100, z.detach().amax(1), 0),
        lambda z, y: torch.where(y != -100, 0, z.detach().amax(1)),
        lambda z, y: torch.where(y != -100, z.detach().amax(1).roll(1), 0),
    ],
    ids=["a z-loss", "a metric", "column sums", "another mask", "the other branch", "other rows"],
)
def test_rows_that_something_else_reads_are_computed(other, rows_computed):
    def fn(h, w, y):
        z = F.linear(h, w)
        loss, more = F.cross_entropy(z, y), other(z, y)
        return loss + more if more.requires_grad else (loss, more)

    tiled = Tiled(fn, labelled(40), flags=[])
    assert tiled.loops and not any(loop["skips"] for loop in tiled.loops)
    assert tiled.is_right()
