"""Large values that are joined or padded, whose parts get kernels of their own."""

import math

import pytest
import torch
import torch.nn.functional as F
import zoo
from case import Size
from tiling import DEVICE, Tiled

pytestmark = pytest.mark.usefixtures("kernels")

HALF, FLOAT = (
    Size(batch=1, seq=1, hidden=1, vocab=1, dtype=dtype, device=DEVICE)
    for dtype in (torch.bfloat16, torch.float32)
)


def positive_and_negatives(q, k, queue, y):
    logits = zoo.up(torch.cat([(q * k).sum(1, keepdim=True), q @ queue.T], 1))
    return F.cross_entropy(logits, y), logits.argmax(1)


@pytest.mark.parametrize("size", [HALF, FLOAT], ids=["bfloat16", "float32"])
@pytest.mark.parametrize("widest", [0, 256])
def test_a_positive_beside_its_negatives(size, widest):
    inputs = (
        size.leaf(150, 4),
        size.leaf(150, 4),
        size.leaf(300, 4),
        torch.arange(150).to(DEVICE) % 3,
    )
    tiled = Tiled(lambda *inputs: positive_and_negatives(*inputs)[0], inputs, widest)
    assert tiled.kernels and bool(tiled.loops) == (widest == 0) and tiled.is_right()


@pytest.mark.parametrize("label", [-1, 301])
def test_a_label_that_no_piece_has_is_an_error(label):
    if DEVICE == "cuda":
        pytest.skip("a failed assertion ends the GPU's context")
    y = torch.zeros(150, dtype=torch.long)
    tiled = Tiled(positive_and_negatives, (*(FLOAT.data(n, 4) for n in (150, 150, 300)), y))
    y[7] = label
    assert tiled.kernels
    with pytest.raises(RuntimeError, match="out of bounds"):
        tiled.step()


def test_the_first_of_equal_pieces_has_the_maximum_unless_another_has_a_nan():
    def fn(x, w, extra):
        z = torch.cat([x @ w, extra, x @ w], 1)
        return z.argmax(1), z.argmin(1), z.amax(1)

    x, w, extra = ((3 * FLOAT.data(*shape)).round() for shape in ((150, 4), (4, 200), (150, 2)))
    extra[:3, 1] = extra.new_tensor([math.nan, math.inf, -math.inf])
    tiled = Tiled(fn, (x, w, extra))
    assert tiled.kernels and not tiled.loops
    torch.testing.assert_close(tiled.step(), fn(x, w, extra), rtol=0, atol=0, equal_nan=True)


def test_two_views_are_each_others_negatives():
    def fn(a, b):
        is_self = torch.eye(len(a), dtype=torch.bool, device=DEVICE)
        logits = torch.cat([a @ b.T, (a @ a.T).masked_fill(is_self, -math.inf)], 1)
        return F.cross_entropy(logits, torch.arange(len(a), device=DEVICE))

    tiled = Tiled(fn, (FLOAT.leaf(150, 4), FLOAT.leaf(150, 4)))
    assert tiled.kernels and not tiled.loops and tiled.is_right()


@pytest.mark.parametrize("sink", [-100, -1e4, 1e4, -math.inf])
def test_a_masked_row_whose_sink_is_far_from_zero(sink):
    def fn(x, w, sinks):
        allowed = torch.ones(150, 200, dtype=torch.bool, device=DEVICE).tril(-3)
        joined = torch.cat([(x @ w.T).masked_fill(~allowed, -math.inf), sinks], 1)
        return joined.softmax(1)[:, :-1] @ w, joined.logsumexp(1)

    sinks = torch.full((150, 1), sink, dtype=torch.float32, device=DEVICE)
    tiled = Tiled(fn, (FLOAT.data(150, 4), FLOAT.data(200, 4), sinks))
    assert tiled.kernels and tiled.is_right()


def with_sink(scores, sinks):
    joined = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    return (joined - joined.max(-1, keepdim=True).values).softmax(-1)[..., :-1]


def with_zero(scores, sinks):
    return F.pad(scores * sinks[:, None, None].exp(), (1, 0)).softmax(-1)[..., 1:]


@pytest.mark.parametrize("size", [HALF, FLOAT], ids=["bfloat16", "float32"])
@pytest.mark.parametrize("weigh", [with_sink, with_zero])
@pytest.mark.parametrize("scale", [0.3, 100])
def test_attention_whose_first_rows_have_only_a_sink(weigh, size, scale):
    def fn(q, k, v, sinks):
        allowed = torch.ones(150, 150, dtype=torch.bool, device=DEVICE).tril(-3)
        return (
            weigh((zoo.up(q @ k.mT) * scale).masked_fill(~allowed, -math.inf), sinks).to(v.dtype)
            @ v
        )

    tiled = Tiled(fn, (*(size.leaf(2, 150, 4) for _ in range(3)), size.leaf(2)))
    assert tiled.kernels and not tiled.loops and tiled.is_right()
