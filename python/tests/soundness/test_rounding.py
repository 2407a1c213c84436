"""Values that meet themselves, and formulas that have to be ATen's."""

import pytest
import torch
import torch.nn.functional as F
from measure import step, worst_error
from support import archives
from torch import randn

import autochunk


def ranks(z):
    return (z > z.diagonal()[:, None]).sum(1), (z[:, :301] > z.diagonal()[None]).sum(0)


MEETINGS = {
    "ranks": ranks,
    "ranks after a slow function": lambda z: ranks(F.gelu(z)),
    "root of a gap": lambda z: [(z - z.amin(0, True)).sqrt().softmax(1).sum(0)],
    "scaled extreme": lambda z: [(z * 2 >= z.amax(0) * 2).sum(1)],
    "mutual best": lambda z: [z.amax(1) == z.amax(0)[z.argmax(1)]],
    "saturated focal loss": lambda z: [(1 - (z * 99).softmax(0)).pow(0.5).softmax(1).sum(0)],
}


@pytest.mark.parametrize("name", MEETINGS)
def test_a_value_meets_something_picked_from_it(name):
    def fn(h, w):
        return MEETINGS[name](h @ w.T)

    inputs = randn(301, 200), randn(403, 200) / 14
    fast = autochunk.compile(fn, num_chunks=128, strict=True)
    for got, want in zip(fast(*inputs), fn(*inputs), strict=True):
        assert (~torch.isclose(got.float(), want.float(), rtol=1e-3)).sum() <= 2


def test_a_gap_in_half_precision_is_never_negative():
    def fn(h, w):
        z = h @ w.T * 0.3
        return (z - z.amin(0, True)).sqrt().softmax(1).sum(0)

    inputs = randn(301, 8).bfloat16(), randn(403, 8).bfloat16()
    got = autochunk.compile(fn, num_chunks=16, strict=True)(*inputs)
    assert worst_error([got], [fn(*inputs)]) < 0.02


def test_a_norm_in_half_precision_is_the_same_in_both_loops():
    def fn(h, w):
        z = F.normalize(h @ w.T, dim=0, eps=1e-3)
        return (z == z.amax(1, True)).sum(0)

    inputs = randn(301, 8).half(), randn(403, 8).half()
    hits = autochunk.compile(fn, num_chunks=4, strict=True)(*inputs)
    assert 301 <= hits.sum() <= 310


def test_a_deviation_whose_square_is_beyond_float16(tmp_path):
    def fn(h, w):
        return (h @ w.T * 300).half().std(1)

    inputs = randn(96, 4), randn(200, 4)
    _, after = archives(fn, inputs, tmp_path, "--verify")
    assert worst_error([after(*inputs)], [fn(*inputs)]) < 4e-3


# Each takes logits of which some rows, and more columns, are all zero.
KINKS = {
    "bce": lambda z: F.binary_cross_entropy_with_logits(z, (z.detach() > 1).float()),
    "logsigmoid": lambda z: F.logsigmoid(z).sum(1),
    "norms": lambda z: z.norm(dim=1) + z.norm(3, dim=1) + z.norm(torch.inf, dim=1),
    "std": lambda z: z.std(1),
    "cosine": lambda z: F.cosine_similarity(z, z.cos(), eps=1e-2),
    "extremes": lambda z: (z.relu().amin(0), z.relu().amin(1), z.clamp_max(0).max()),
    "extremes with indices": lambda z: (z.relu().min(0).values, z.relu().min(1).values),
}


@pytest.mark.parametrize("name", KINKS)
def test_the_gradient_of_an_archive_at_a_kink(name, tmp_path):
    def fn(h, w):
        return KINKS[name](h @ w.T)

    h, w = randn(96, 4), randn(200, 4)
    h[::5], w[:70] = 0, 0
    inputs = h.requires_grad_(), w.requires_grad_()
    assert worst_error(step(archives(fn, inputs, tmp_path)[1], inputs), step(fn, inputs)) < 1e-4


def test_the_gradient_of_a_distance_of_zero(tmp_path):
    def fn(x, y):
        return torch.cdist(x, y).sum(1)

    inputs = [randn(96, 4).round().requires_grad_() for _ in range(2)]
    assert worst_error(step(archives(fn, inputs, tmp_path)[1], inputs), step(fn, inputs)) < 1e-4
