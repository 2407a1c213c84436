"""Ways of picking or changing elements of a large value that people write in losses."""

import pytest
import torch
from measure import peak_bytes, step, worst_error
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


def matched_pairs(scores):
    rows, columns = torch.arange(40) ** 2 % 160 - 80, torch.arange(40) // 3 * 30 - 200
    return -(scores.log_softmax(0) + scores.log_softmax(1))[rows, columns].mean()


def banned_columns(scores):
    scores[:, 0] = -1e4
    scores[:, 5:90] -= 3
    return scores.logsumexp(1)


def masked_writes(scores):
    scores[scores < -1] = 0
    scores[:, torch.arange(200) % 3 == 0] = -2
    scores[torch.arange(160) % 7 == 0] = 1
    return scores.logsumexp(1)


def without_itself(scores):
    scores.diagonal(2).sub_(0.3)
    return scores.fill_diagonal_(-1e4).logsumexp(1)


def shifted_and_cooled(scores):
    scores = scores.view(4, 40, 200)[:, 2:-1]
    scores /= 0.7
    return scores.logsumexp(-1)


def smoothed_targets(scores):
    targets = torch.full_like(scores, 0.1 / 198).scatter_(1, torch.arange(160)[:, None], 0.9)
    targets[:, 0] = 0
    return (targets * scores.log_softmax(1)).sum()


def by_bin(scores):
    return (torch.bucketize(scores.detach(), torch.tensor([-1.0, 0.5, 2.0])) * scores).sum(1)


def gated(scores):
    return torch.nn.functional.glu(scores).logsumexp(1)


LOSSES = [
    gated,
    by_arange,
    info_nce,
    other_diagonals,
    best_unseen,
    matched_pairs,
    banned_columns,
    masked_writes,
    without_itself,
    shifted_and_cooled,
    smoothed_targets,
    by_bin,
]


@pytest.mark.parametrize(
    ("loss", "dynamic"),
    [*((loss, False) for loss in LOSSES), (without_itself, True), (banned_columns, True)],
)
@pytest.mark.unfused
def test_is_chunked(loss, dynamic):
    def fn(a, b):
        return loss(a @ b.T)

    inputs = SMALL.leaf(160, 4), SMALL.leaf(200, 4)
    assert error_of(autochunk.compile(fn, num_chunks=20, dynamic=dynamic), fn, inputs) < 1e-5
    assert last_report().peak_after < last_report().peak_before / 4


def test_a_pairwise_gradient_that_inductor_would_store():
    def fn(scores):
        return torch.nn.functional.softplus(scores[:, None] - scores.flip(0)).mean()

    inputs = (SMALL.leaf(1000),)
    fast = autochunk.compile(fn)
    assert error_of(fast, fn, inputs) < 1e-5
    plain = torch.compile(fn)
    step(plain, inputs)
    peaks = [peak_bytes(lambda f=f: step(f, inputs), "cpu") for f in (plain, fast)]
    assert peaks[1] < peaks[0] / 6


def test_maxima_in_half_precision_find_their_elements():
    def fn(a, b):
        scores = (a @ b.T) * 0.3
        return scores.amax(1).float().square().sum() + scores.amin(0).float().sum()

    # Their products are exact, so eager rounds only once too.
    inputs = [torch.randint(-7, 8, (n, 4)).bfloat16().requires_grad_() for n in (160, 200)]
    got = step(autochunk.compile(fn, num_chunks=16, strict=True), inputs)
    assert worst_error(got, step(fn, inputs)) < 1e-2


def test_a_diagonal_that_is_returned_stays_a_view():
    def fn(a, b):
        small = a[:9] @ b[:9].T
        return small, small.diagonal(2), (a @ b.T).logsumexp(1)

    inputs = SMALL.leaf(160, 4), SMALL.leaf(200, 4)
    fast = autochunk.compile(fn, num_chunks=16, strict=True)
    assert error_of(fast, fn, inputs) < 1e-5
    small, line, _ = fast(*inputs)
    assert line.data_ptr() == small[0, 2].data_ptr()
