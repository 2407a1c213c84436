import pytest
import torch
import torch.nn.functional as F
from measure import peak_bytes, worst_error
from support import head, last_report

import autochunk


def loss_under(dtype):
    def loss(h, w, y, b=None):
        with torch.autocast("cpu", dtype):
            return F.cross_entropy(F.linear(h, w, b), y)

    return loss


def step(fn, inputs):
    loss = fn(*inputs)
    return [loss.detach(), *torch.autograd.grad(loss, [t for t in inputs if t.requires_grad])]


@pytest.mark.parametrize("has_bias", [False, True])
def test_float32_weights_under_bfloat16_autocast(has_bias):
    inputs = [*head(tokens=1024, vocab=2003), *[torch.randn(2003, requires_grad=True)] * has_bias]
    loss = loss_under(torch.bfloat16)
    fast = autochunk.compile(loss)
    exact = step(lambda h, w, y, b=None: F.cross_entropy(F.linear(h, w, b), y), inputs)
    got = step(fast, inputs)
    assert [t.dtype for t in got] == [torch.float32] * len(got)
    assert worst_error(got, exact) < worst_error(step(loss, inputs), exact) + 0.002
    assert 3 * peak_bytes(lambda: step(fast, inputs), "cpu") < peak_bytes(
        lambda: step(loss, inputs), "cpu"
    )


def test_a_bias_is_added_before_the_product_is_rounded():
    def fn(h, w, b):
        return F.linear(h, w, b).float().logsumexp(1)

    h, w = torch.randn(256, 16).bfloat16(), torch.randn(512, 16).bfloat16()
    h[:, 0], w[:, 0] = 1, 1000
    inputs = [h, w, torch.full((512,), -1000).bfloat16()]
    exact = [fn(*(each.float() for each in inputs))]
    got = autochunk.compile(fn, num_chunks=4, strict=True)(*inputs)
    assert worst_error([got], exact) < 2 * worst_error([fn(*inputs)], exact)


def test_float16_with_a_gradient_scaler():
    h, w, y = head(tokens=2048, vocab=4001)
    loss = loss_under(torch.float16)
    fast = autochunk.compile(loss, num_chunks=8)

    def train(fn, scale):
        leaves = [t.detach().clone().requires_grad_() for t in (h, w)]
        scaler, optimizer = torch.amp.GradScaler("cpu", scale), torch.optim.SGD(leaves, lr=1)
        scaler.scale(fn(*leaves, y)).backward()
        scaler.step(optimizer)
        scaler.update()
        return leaves, scaler.get_scale()

    (got, scale), (want, _) = train(fast, 65536.0), train(loss, 65536.0)
    assert last_report().regions and scale == 65536
    assert worst_error([t.grad for t in got], [t.grad for t in want]) < 2e-3
    for ours, theirs in zip(got, want, strict=True):
        assert (ours.grad == 0).sum() <= (theirs.grad == 0).sum()

    got, scale = train(fast, 2.0**30)
    assert scale == 2.0**29 and torch.equal(got[1], w)
