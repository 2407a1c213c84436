import itertools

import pytest
import torch

from autochunk._loops._product import product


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
