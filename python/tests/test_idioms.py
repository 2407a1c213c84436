"""Ways of picking elements from a large value that people write in losses."""

import pytest
import torch
from support import SMALL, error_of, last_report

import autochunk


def by_arange(scores):
    rows = torch.arange(len(scores))
    return -scores.log_softmax(-1)[rows, rows * 7 % 50 - 25].mean()


def info_nce(scores):
    return (scores.logsumexp(1) - scores.diag()).mean()


def other_diagonals(scores):
    lines = scores.diagonal(60), scores.diagonal(-7), scores.diagonal(3, 1, 0)
    return scores.logsumexp(1).mean() + sum((i + 1) * x.sin().sum() for i, x in enumerate(lines))


def best_unseen(scores):
    seen = torch.arange(len(scores))[:, None] + torch.arange(3)
    return scores.scatter(1, seen, -1e9).topk(4).values.mean()


@pytest.mark.parametrize("loss", [by_arange, info_nce, other_diagonals, best_unseen])
def test_is_chunked(loss):
    def fn(a, b):
        return loss(a @ b.T)

    inputs = SMALL.leaf(160, 4), SMALL.leaf(200, 4)
    assert error_of(autochunk.compile(fn, num_chunks=16), fn, inputs) < 1e-5
    assert last_report().peak_after < last_report().peak_before / 4


def test_a_diagonal_that_is_returned_stays_a_view():
    def fn(a, b):
        small = a[:9] @ b[:9].T
        return small, small.diagonal(2), (a @ b.T).logsumexp(1)

    inputs = SMALL.leaf(160, 4), SMALL.leaf(200, 4)
    fast = autochunk.compile(fn, num_chunks=16, strict=True)
    assert error_of(fast, fn, inputs) < 1e-5
    small, line, _ = fast(*inputs)
    assert line.data_ptr() == small[0, 2].data_ptr()
