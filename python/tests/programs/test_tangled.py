"""Programs that read a large value in rounds, along two axes, or through an unusual op."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from measure import peak_bytes, step, worst_error
from support import SMALL, archives, error_of, head, last_report
from tiling import Tiled

import autochunk


def factor(x):
    return torch.linalg.cholesky(x[:40] @ x[:40].T + 9 * torch.eye(40, dtype=x.dtype))


def rounds(x, y):
    kernel, u = (x @ y.T).sigmoid(), x[:, :1].exp()
    for _ in range(10):
        v = 1 / (kernel.T @ u)
        u = 1 / (kernel @ v)
        u = u / (u.T @ u).sqrt()
    return u


def blocks(x, y):
    gram = (x @ x.T).sin()
    return gram[:130, :130].mean() + gram[130:, 130:].mean() - gram[:130, 130:].square().mean()


def shared_table(x, y):
    at = torch.arange(len(x))
    offset = (at[:, None] - at).clamp(-2, 1) + 2
    return (x @ x.T + x.gather(1, offset) + x.sin().gather(1, offset).T).softmax(-1) @ x


def all_pairs(x, y):
    both = torch.cat([x.repeat_interleave(len(y), 0), y.repeat(len(x), 1)], 1)
    return both.sin().sum(-1).view(len(x), -1).logsumexp(1)


def best_pairs(x, y):
    best = (x @ y.T).flatten().topk(5)
    return best.values * (best.indices % 7)


def diagonal(x, y):
    narrow = (y[:20] @ x.T).sin()
    return ((x @ x.T).cos() - narrow.T @ narrow).diagonal()


def triangular(x, y):
    sides = (y[:40] @ x.repeat(8, 1).T).sin()
    return torch.linalg.solve_triangular(factor(x.detach()), sides, upper=False).square().sum(0)


def cholesky(x, y):
    sides = (y[:40] @ x.repeat(8, 1).T).sin()
    return (sides * torch.cholesky_solve(sides, factor(x.detach()))).sum(0)


def sampled(x, y):
    grid = (x[:80, None, :2] * y[:30, 2:]).tanh()[None]
    picture = x.view(1, -1, 3, 2)
    return F.grid_sample(picture, grid, align_corners=False).sin().sum(1)


def sampled_volume(x, y):
    grid = (x[:80, None, None, :3] * y[:30, 1:]).tanh()[None]
    volume = x.view(1, -1, 3, 2, 2)
    return F.grid_sample(volume, grid, align_corners=True).sin().sum(1)


def ranked(x, y):
    scores = (x @ y.T).tanh()
    middle = scores.median(1, keepdim=True).values
    return scores.kthvalue(7, 1).values + (scores - middle).square().nanmedian(1).values


PROGRAMS = [rounds, blocks, shared_table, all_pairs, best_pairs, diagonal, triangular, cholesky]
PROGRAMS += [ranked]


@pytest.mark.parametrize("fn", [*PROGRAMS, sampled, sampled_volume])
def test_is_cut_with_its_gradient(fn):
    chunked = Tiled(fn, (SMALL.leaf(300, 4), SMALL.leaf(280, 4)), flags=[], plan="--num-chunks=16")
    assert chunked.report["peak_after"] < 0.4 * chunked.report["peak_before"]
    assert chunked.is_right()


@pytest.mark.parametrize("fn", PROGRAMS)
def test_is_cut_in_an_archive(fn, tmp_path):
    inputs = SMALL.data(300, 4), SMALL.data(280, 4)
    whole, chunked = archives(fn, inputs, tmp_path)
    assert worst_error(step(chunked, inputs), step(whole, inputs)) < 1e-5
    peaks = [peak_bytes(lambda f=f: step(f, inputs), "cpu") for f in (whole, chunked)]
    assert peaks[1] < 0.4 * peaks[0]


def masked_loss(h, w, y):
    keep = y >= 0
    logits = F.linear(h, w)[keep]
    return F.cross_entropy(logits, y[y >= 0]) + (logits.argmax(-1) == y[keep]).float().sum()


def masked_rows(h, w, y):
    keep = y >= 0
    return F.linear(h, w)[keep].log_softmax(-1).gather(1, y[keep][:, None]).mean()


def masked_divergence(h, w, y):
    student, teacher = F.linear(h, w)[y >= 0], F.linear(h.detach().flip(1), w.detach())[y >= 0]
    return F.kl_div(student.log_softmax(-1), teacher.softmax(-1), reduction="batchmean")


def masked_squares(h, w, y):
    keep = y >= 0
    return F.mse_loss(F.linear(h, w)[keep], F.linear(h.flip(1), w)[keep])


def masked_pixels(h, w, y):
    logits = F.conv2d(h.T.reshape(1, -1, 32, 16), w[..., None, None]).permute(0, 2, 3, 1)
    y = y.view(1, 32, 16)
    return F.cross_entropy(logits[y >= 0], y[y >= 0])


@pytest.mark.parametrize("fn", [masked_divergence, masked_squares, masked_pixels])
@pytest.mark.unfused
def test_means_over_the_rows_under_a_boolean_mask(fn):
    h, w, y = head(tokens=512, vocab=1201)
    chunked = autochunk.compile(fn, num_chunks=16, strict=True)
    for labels in (y - 300, y, y - y.max()):
        assert error_of(chunked, fn, (h, w, labels)) < 1e-5
    assert last_report().peak_after < 512 * 1201 * 4 / 2


@pytest.mark.parametrize("fn", [masked_loss, masked_rows])
@pytest.mark.parametrize("route", [autochunk.compile, autochunk.defer])
@pytest.mark.unfused
def test_rows_under_a_boolean_mask(fn, route):
    h, w, y = head(tokens=512, vocab=1201)
    chunked = route(fn, num_chunks=16, strict=True)
    # The labels of the other rows are out of range.
    for labels in (y - 300, y, y - y.max(), y - 2000):
        assert error_of(chunked, fn, (h, w, labels)) < 1e-5
    assert peak_bytes(lambda: step(chunked, (h, w, y - 300)), "cpu") < 512 * 1201 * 4 / 2
    assert not torch._dynamo.config.capture_dynamic_output_shape_ops


@pytest.mark.unfused
def test_rows_under_a_boolean_mask_with_a_dynamic_vocabulary():
    chunked = autochunk.compile(masked_loss, num_chunks=16, strict=True, dynamic=True)
    for tokens, vocab in ((512, 1201), (300, 999)):
        h, w, y = head(tokens=tokens, vocab=vocab)
        assert error_of(chunked, masked_loss, (h, w, y - 300)) < 1e-5
    assert last_report().peak_after < 512 * 1201 * 4 / 2


def test_a_program_that_branches_on_the_selected_rows_still_runs():
    def fn(h, w, y):
        logits = F.linear(h, w)[y > 100]
        return logits.sin().sum() if len(logits) > 5 else logits.sum()

    with pytest.warns(autochunk.ChunkingWarning, match="graph breaks"):
        assert error_of(autochunk.compile(fn), fn, head()) < 1e-5


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.unfused
def test_deberta(trains):
    config = transformers.DebertaV2Config(
        vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
        intermediate_size=16, relative_attention=True, position_buckets=8,
        pos_att_type=["p2c", "c2p"], share_att_key=True, position_biased_input=False,
        hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0,
    )  # fmt: skip
    model = transformers.DebertaV2Model(config).train(trains)
    names = [name for name, _ in model.named_parameters()]

    def fn(ids, mask, *weights):
        given = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(model, given, (ids, mask)).last_hidden_state.sin()

    weights = (each.detach().requires_grad_(trains) for each in model.parameters())
    inputs = SMALL.ids(50, 1, 512), (torch.arange(512) < 470).long()[None], *weights
    chunked = autochunk.compile(fn, memory_budget="30%", strict=True)
    got, want = (torch.cat([t.flatten() for t in step(f, inputs)]) for f in (chunked, fn))
    assert worst_error([got], [want]) < 1e-4
    assert len(last_report().regions) >= 2
