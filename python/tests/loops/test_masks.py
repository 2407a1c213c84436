"""Attention whose mask is never stored. On a GPU, these run there."""

import contextlib
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from measure import MIB, peak_bytes, step, worst_error
from support import error_of, last_report
from torch.nn.attention import SDPBackend, sdpa_kernel

import autochunk
from autochunk._attention._pieces import Cover, Kind, Spans

ON_GPU = torch.cuda.is_available()
DEVICE, DTYPE, TOLERANCE = (
    ("cuda", torch.bfloat16, 1e-2) if ON_GPU else ("cpu", torch.float32, 1e-5)
)
LENGTH = 2100 if ON_GPU else 700


def operands(length=LENGTH, batch=2):
    torch.manual_seed(0)
    shape = (batch, length, 2, 16)
    return [
        torch.randn(shape, device=DEVICE, dtype=DTYPE).transpose(1, 2).requires_grad_()
        for _ in range(3)
    ]


def by_documents(q, k, v, documents):
    """Causal within each document. Number 0 is padding, which no query sees."""
    at = torch.arange(q.size(2), device=q.device)
    mask = (documents[:, :, None] == documents[:, None]) | (documents[:, :, None] == 0)
    mask = (mask & (at[:, None] >= at) & (documents[:, None] != 0))[:, None]
    seen = F.scaled_dot_product_attention(q, k, v, mask)
    out = F.scaled_dot_product_attention(seen, k, v, mask, scale=0.4)
    # What a query that sees no key gives depends on the kernel.
    return out * (documents.cumsum(1) > 0)[:, None, :, None]


def documents_of(kind, length=LENGTH):
    at = torch.arange(length, device=DEVICE).expand(2, -1)
    cut = torch.tensor([[length // 3], [length - 5]], device=DEVICE)
    return {
        "causal": torch.ones_like(at),
        "right": (at < cut).long(),
        "left": (at >= length - cut).long(),
        "packed": 1 + (at >= cut) + (at >= length - 1),
        "short": 1 + at // 7,
        "holes": (at % 50 != 3).long(),
    }[kind].contiguous()


@pytest.mark.parametrize("kernel", ["CUDNN_ATTENTION", "EFFICIENT_ATTENTION"] if ON_GPU else [""])
def test_one_graph_follows_whatever_the_mask_is_at_run_time(kernel):
    fast = autochunk.compile(by_documents, strict=True)
    for kind in ("causal", "right", "left", "packed", "short", "holes"):
        inputs = [*operands(), documents_of(kind)]
        want = step(
            by_documents, [each.double() if each.requires_grad else each for each in inputs]
        )
        with sdpa_kernel(getattr(SDPBackend, kernel)) if kernel else contextlib.nullcontext():
            assert worst_error(step(fast, inputs), want) < TOLERANCE, kind
    assert [mask["count"] for mask in last_report().masks] == [2]
    assert "is never stored" in " ".join(str(last_report()).split())


def test_dynamic_lengths_and_a_mask_that_is_overwritten_before_backward():
    fast = autochunk.compile(by_documents, dynamic=True, strict=True)
    for length in (300, 531):
        inputs, found = operands(length, batch=2), []
        for fn in (fast, by_documents):
            documents = documents_of("holes", length)
            out = fn(*inputs, documents)
            documents.zero_()
            found.append(torch.autograd.grad(out.float().square().sum(), inputs))
        assert worst_error(*found) < TOLERANCE


def window(at, dtype):
    return (at[:, None] - at).abs() < 100


def alibi(at, dtype):
    slopes = torch.tensor([1 / 2, 1 / 64], device=at.device)[:, None, None]
    bias = slopes * (at - at[:, None])
    return bias.masked_fill(at > at[:, None], -torch.inf)[None].to(dtype)


def finite(at, dtype):
    """The first rows see no key, and so attend to all."""
    return torch.where((at <= at[:, None]) & (at > 9), 0, -1e30).to(dtype)


def slight(at, dtype):
    return torch.where(at <= at[:, None], 0, -3).to(dtype)


@pytest.mark.parametrize("mask_of", [window, alibi, finite, slight])
def test_masks_and_biases(mask_of):
    def fn(q, k, v):
        mask = mask_of(torch.arange(q.size(2), device=q.device), q.dtype)
        return F.scaled_dot_product_attention(q, k, v, mask)

    inputs = operands()
    got = step(autochunk.compile(fn, strict=True), inputs)
    assert worst_error(got, step(fn, inputs)) < TOLERANCE
    assert last_report().masks


def test_a_prefill_takes_a_small_part_of_the_masks_memory():
    inputs = [*(each.detach() for each in operands(4096)), documents_of("holes", 4096)]
    fast = autochunk.compile(by_documents)
    assert error_of(fast, by_documents, inputs) < TOLERANCE
    whole = 2 * 4096**2 * DTYPE.itemsize
    measured = peak_bytes(lambda: fast(*inputs), DEVICE)
    assert measured < whole / 3
    assert abs(last_report().peak_after - measured) < max(0.15 * measured, 1.5 * MIB)


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
@torch.no_grad()
def test_a_cuda_graph_that_is_captured_by_hand_follows_later_masks():
    fast, graph = autochunk.compile(by_documents), torch.cuda.CUDAGraph()
    inputs = [*operands(), documents_of("causal")]
    for fn in (fast, by_documents):
        fn(*inputs)
    with torch.cuda.graph(graph):
        out = fast(*inputs)
    inputs[3].copy_(documents_of("packed"))
    graph.replay()
    assert last_report().masks
    assert worst_error([out], [by_documents(*inputs)]) < TOLERANCE


def test_a_mask_that_is_given_whole_stays():
    def fn(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, ~mask)

    mask = torch.rand(LENGTH, LENGTH, device=DEVICE) < 0.5
    assert not autochunk.explain(fn, *operands(), mask).masks


@pytest.mark.parametrize("seed", range(40))
def test_pieces_cover_each_query_once_and_all_that_it_sees(seed):
    rng = np.random.default_rng(seed)
    batch, length = 3, 120
    mask = np.zeros((batch, length, length), bool)
    for rows in mask:
        bounds = [0, *sorted(rng.choice(range(1, length), rng.integers(6), replace=False)), length]
        for start, stop in itertools.pairwise(bounds):
            first, kind = rng.integers(start + 1), rng.integers(4)
            for row in range(start, stop):
                ends = [first + 1 + row - start, first + 1, row + 1, length]
                rows[row, first : ends[kind]] = True
    mask[1:] = mask[0] if seed % 2 else mask[1:]
    first, end = mask.argmax(2), length - mask[..., ::-1].argmax(2)
    is_plain = rng.random(first.shape) < (0.98 if seed % 4 == 0 else 1)
    rebuilt, covered = np.zeros_like(mask), np.zeros(first.shape, int)
    for piece in Cover(batch, length, 16, 10).cheapest(Spans(first, end, is_plain, first < 0)):
        rows = (slice(piece.batch, piece.batch_end), slice(piece.query, piece.query_end))
        tile = (*rows, slice(piece.key, piece.key_end))
        full = np.ones(piece.shape(), bool)
        rebuilt[tile] = [mask[tile], full, np.tril(full)][piece.kind]
        covered[rows] += 1
        assert piece.kind == Kind.MASKED or is_plain[rows].all()
        assert piece.kind != Kind.CAUSAL or piece.shape()[1] == piece.shape()[2]
    assert (covered == 1).all()
    assert (rebuilt == mask).all()


def test_a_causal_mask_is_one_call_with_no_mask():
    end = np.tile(np.arange(1, 100), (2, 1))
    spans = Spans(0 * end, end, end > 0, end < 0)
    assert Cover(2, 99, 16, 10).cheapest(spans) == [(Kind.CAUSAL, 0, 2, 0, 99, 0, 99)]
