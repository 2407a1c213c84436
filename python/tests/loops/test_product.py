import itertools
from unittest import mock

import pytest
import torch
from support import error_of, last_report

import autochunk
from autochunk._loops import _product


def product(out, a, b, alignment, bias=None, beta=1, alpha=1):
    return _product.bind_product(alignment, [False] * 3, out, a, b)(out, a, b, bias, beta, alpha)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("bias_shape", [None, "out", (41,), (37, 1), (37, 41)])
def test_unaligned_dims_are_split_without_changing_the_result(batch, bias_shape):
    for flip_a, flip_b in itertools.product([False, True], repeat=2):
        a = torch.randn(*batch, 35, 37).mT if flip_a else torch.randn(*batch, 37, 35)
        b = torch.randn(*batch, 41, 35).mT if flip_b else torch.randn(*batch, 35, 41)
        out = torch.randn(*batch, 37, 48)[..., :41]
        if bias_shape is None:
            torch.testing.assert_close(product(out, a, b, 8), a @ b)
            continue
        bias = out if bias_shape == "out" else torch.randn(bias_shape)
        want = 0.5 * bias + 2 * a @ b
        torch.testing.assert_close(product(out, a, b, 8, bias, 0.5, 2), want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("lasts", itertools.product([False, True], repeat=3))
def test_only_the_parts_of_matrices_that_last_are_kept(lasts):
    first, second = ([torch.randn(37, 37) for _ in range(3)] for _ in range(2))
    out, a, b = (x if flag else y for x, y, flag in zip(first, second, lasts, strict=True))
    multiply = _product.bind_product(8, lasts, *first)
    want = out + a @ b
    torch.testing.assert_close(multiply(out, a, b, out, 1, 1), want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("flips", [False, True])
def test_large_half_precision_matrices_get_aligned_rows(flips):
    a, b, out = (torch.randint(-2, 3, each).half() for each in ((131, 133), (133, 135), (131, 135)))
    a, b = (each.mT.contiguous().mT if flips else each for each in (a, b))
    want = out + a @ b
    with mock.patch.object(_product, "_call_library", wraps=_product._call_library) as call:
        assert product(out, a, b, 8, bias=out) is out
    assert torch.equal(out, want)
    assert all(max(x.stride()) % 8 == 0 for each in call.call_args_list for x in each.args[:3])


@pytest.mark.parametrize(
    "rows, width, dtype, tolerance",
    [(3000, 64, torch.float32, 1e-5), (64, 3000, torch.bfloat16, 2e-2)],
)
def test_two_products_that_are_added_share_one_result(rows, width, dtype, tolerance):
    def gated(x, gate, up):
        return ((x @ gate).sigmoid() * (x @ up)).sum()

    x, gate, up = (torch.randn(each, dtype=dtype) for each in ((rows, 8), (8, width), (8, width)))
    fast = autochunk.compile(gated, num_chunks=100)
    assert error_of(fast, gated, [x.requires_grad_(), gate, up]) < tolerance
    (loop,) = last_report().regions[0]["loops"]
    assert loop["extent"] == 3000
    with torch.profiler.profile() as profile:
        fast(x, gate, up)
    calls = [event.name for event in profile.events()]
    assert calls.count("aten::addmm") == (1 if rows > width else 2) * loop["chunks"]
