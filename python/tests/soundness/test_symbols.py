"""Nothing is guessed about a symbolic size."""

import sys

import pytest
import torch
from measure import step, worst_error
from support import archives, last_report
from torch import randn
from torch.export import Dim

import autochunk
from autochunk import _core
from autochunk._bridge import _encode
from autochunk._debug import _verify

WINDOWS = {
    "from the end": lambda z, k: z[:, -k:],
    "changing offset": lambda z, k: z[len(z) - k : len(z) - k + 16],
    "either sign": lambda z, k: z[:, k - 45 : -2],
}


@pytest.mark.parametrize("name", WINDOWS)
def test_a_slice_by_an_integer_argument(name):
    def fn(h, w, k):
        return WINDOWS[name](h @ w.T, k).logsumexp(-1)

    h, w = randn(96, 4), randn(200, 4)
    fast = autochunk.compile(fn, num_chunks=4, strict=True)
    for k in (30, 40, 50):
        torch.testing.assert_close(fast(h, w, k), fn(h, w, k))
    assert last_report().regions


@pytest.mark.parametrize("plan", ["--num-chunks=8", "--memory-budget=20%"])
def test_an_archive_at_fewer_rows_than_chunks(plan, tmp_path):
    def fn(x, w):
        z = x @ w.T
        return z.softmax(-1).amax(0), z.argmin(0), z.sum(1), torch.addmm(w, z.T.tanh(), x)

    x, w = randn(96, 4), randn(80, 4, requires_grad=True)
    shapes = (({0: Dim("rows", min=2, max=4096)}, None),)
    _, after = archives(fn, (x, w), tmp_path, plan, dynamic_shapes=shapes)
    for rows in (1, 3, 9):
        assert worst_error(step(after, (x[:rows], w)), step(fn, (x[:rows], w))) < 1e-5


def test_an_archive_at_no_rows(tmp_path):
    def fn(x, w):
        z = x @ x.T
        return z.softmax(-1) @ x, (x @ w.T).logsumexp(0)

    x, w = randn(96, 4), randn(80, 4)
    _, after = archives(fn, (x, w), tmp_path, dynamic_shapes=(({0: Dim("rows")}, None),))
    torch.testing.assert_close(after(x[:0], w), fn(x[:0], w))


def test_a_diagonal_beyond_any_matrix(tmp_path):
    def fn(x, w):
        z = (x @ w.T).tanh()
        return z.tril(sys.maxsize).sum(1), z.triu(sys.maxsize).sum(1), z.triu(-sys.maxsize).sum(1)

    inputs = randn(96, 4), randn(80, 4)
    torch.testing.assert_close(archives(fn, inputs, tmp_path)[1](*inputs), fn(*inputs))


def test_a_loop_over_no_rows():
    def fn(x, w):
        z = torch.ops.aten.mm(x[2:], w)
        return z.sum(0), z.sum(1)

    x, w = randn(96, 4), randn(4, 80)
    traced = torch.fx.experimental.proxy_tensor.make_fx(fn, tracing_mode="symbolic")(x, w)
    sizes = [f"--size={name}={n}" for name, n in _encode.size_hints(traced.graph).items()]
    answer = _core.chunk(_encode.encode(traced.graph), ["--num-chunks=4", *sizes])
    inputs = {"x_1": x[:2], "w_1": w}
    got = _verify._run(answer["graph"], inputs, answer["programs"])
    torch.testing.assert_close(got, list(fn(x[:2], w)))
