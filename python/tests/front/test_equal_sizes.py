"""Logits and labels get symbols of their own once their sizes vary, and are still cut together."""

import functools

import pytest
import torch
import torch.nn.functional as F
from support import SMALL, error_of, last_report
from torch._dynamo.utils import counters

import autochunk

pytestmark = pytest.mark.unfused

VOCAB = 1601


def picked(logits, y):
    return logits.log_softmax(-1).gather(-1, y[..., None]).square().sum()


def gathered(h, w, y):
    return picked(h @ w.T, y)


def flattened(h, w, y):
    return F.cross_entropy((h @ w.T).view(-1, VOCAB), y.view(-1))


def shifted_by_the_caller(h, w, y):
    return picked((h @ w.T)[:, :-1], y)


def viewed_as_labels(h, w, y):
    return picked((h.flatten(0, 1) @ w.T).view(*y.shape, VOCAB), y)


def inputs(batch, length, fewer_labels=0):
    labels = SMALL.ids(VOCAB, batch, length - fewer_labels)
    return SMALL.leaf(batch, length, 8), SMALL.weight(VOCAB, 8), labels


def takes_one_loop_each_way():
    return [len(region["loops"]) for region in last_report().regions] in ([1], [2])


@pytest.mark.parametrize("fn", [gathered, flattened, shifted_by_the_caller, viewed_as_labels])
def test_batches_of_any_size_and_length(fn):
    compiled = autochunk.compile(fn, num_chunks=24)
    counters.clear()
    for batch, length in [(2, 120), (3, 100), (2, 131), (4, 90)]:
        assert error_of(compiled, fn, inputs(batch, length, fn is shifted_by_the_caller)) < 1e-5
        assert takes_one_loop_each_way()
    assert counters["stats"]["unique_graphs"] == 2


@pytest.mark.parametrize("way", [autochunk.compile, autochunk.defer])
def test_sizes_that_part_later_are_compiled_anew(way):
    compiled = way(shifted_by_the_caller, memory_budget="50%")
    for length, fewer_labels in [(120, 1), (100, 1), (110, 1), (110, 7), (100, 9), (90, 1)]:
        assert error_of(compiled, shifted_by_the_caller, inputs(4, length, fewer_labels)) < 1e-5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_deferred_loss_on_completions_of_any_length(sign):
    def fn(h, w, y, start):
        return F.cross_entropy((h @ w.T)[:, start:].flatten(0, 1), y[:, start:].flatten())

    deferred, plans = autochunk.defer(fn, num_chunks=24), []
    for batch, length, start in [(5, 129, 57), (3, 133, 69), (6, 125, 48), (4, 151, 62)]:
        given = functools.partial(deferred, start=sign * start)
        eager = functools.partial(fn, start=sign * start)
        assert error_of(given, eager, inputs(batch, length)) < 1e-5
        assert takes_one_loop_each_way()
        plans.append(last_report())
    assert plans[-1] is plans[1]


@pytest.mark.parametrize("fn", [gathered, flattened])
@pytest.mark.parametrize(("most_labels", "is_merged"), [(1024, True), (None, True), (512, False)])
def test_ranges_that_the_user_gave_are_kept(fn, most_labels, is_merged):
    h, w, y = inputs(20, 20)
    torch._dynamo.mark_dynamic(h, 0, min=2, max=32)
    torch._dynamo.maybe_mark_dynamic(y, 0)
    torch._dynamo.mark_dynamic(h, 1, min=2, max=1024)
    if most_labels is None:
        torch._dynamo.maybe_mark_dynamic(y, 1)
    else:
        torch._dynamo.mark_dynamic(y, 1, min=2, max=most_labels)
    torch.testing.assert_close(autochunk.compile(fn, num_chunks=24)(h, w, y), fn(h, w, y))
    assert takes_one_loop_each_way() == is_merged


def test_a_matrix_that_is_square_by_chance_is_compiled_once():
    def fn(x, y):
        return (x @ y.T).logsumexp(1)

    compiled = autochunk.compile(fn, num_chunks=8)
    counters.clear()
    for rows, columns in [(300, 300), (200, 200), (250, 330)]:
        assert error_of(compiled, fn, (SMALL.leaf(rows, 4), SMALL.leaf(columns, 4))) < 1e-5
    assert counters["stats"]["unique_graphs"] == 2
