"""Dropout inside a region."""

import pytest
import torch
import torch.nn.functional as F
from support import head, last_report

import autochunk

ROWS, COLUMNS = 192, 403


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_backward_that_only_the_mask_ties_to_its_forward(dynamic):
    # Linear in the product, so that the backward needs nothing of it.
    def fn(h, w, scale):
        return (F.dropout(h @ w.T, 0.5).sum(1) * scale).sum()

    h, w, _ = head(ROWS, COLUMNS)
    h = torch.ones_like(h).requires_grad_()
    compiled = autochunk.compile(fn, num_chunks=16, strict=True, dynamic=dynamic)
    loss = compiled(h, w, torch.ones(ROWS))
    loss.backward()

    # The backward has seen the forward's mask.
    torch.testing.assert_close((h * h.grad).sum(), loss, rtol=1e-4, atol=1e-2)
    torch.testing.assert_close((w * w.grad).sum(), loss, rtol=1e-4, atol=1e-2)
    # The rows of h are equal, so equal gradients would be equal rows of the mask.
    assert len(h.grad.unique(dim=0)) == ROWS
    assert "no-rule" not in [remark["code"] for remark in last_report().remarks]
    # The mask has a byte for each element; a float would have four.
    assert ROWS * COLUMNS < last_report().peak_after < 2 * ROWS * COLUMNS
