"""A loop reads its operands later than the original did, and must see what that saw."""

import pytest
import torch
import torch.nn.functional as F
from aten_effects import ANY, effects_by_op
from measure import step, worst_error
from support import ROOT, archives, head, last_report
from torch import randn

import autochunk
from autochunk import _core


def distil(h, w, teacher):
    with torch.no_grad():
        target = (h @ teacher.T).softmax(-1)
    return -(target * (h @ w.T).log_softmax(-1)).sum(-1)


def distil_and_update(h, w, teacher):
    loss = distil(h, w, teacher)
    with torch.no_grad():
        teacher.lerp_(w, 0.5)
    return loss


def test_a_teacher_that_is_updated_within_the_graph():
    (h, w, _), teacher = head(), randn(403, 8)
    fast = autochunk.compile(distil_and_update, num_chunks=8, strict=True, verify=True)
    ours, theirs = teacher.clone(), teacher.clone()
    assert worst_error(step(fast, (h, w, ours)), step(distil_and_update, (h, w, theirs))) < 1e-5
    torch.testing.assert_close(ours, theirs)


def test_writes_between_forward_and_backward():
    def fn(h, w, teacher, bias):
        z = h @ w.T + bias
        top = z.detach().amax(1)
        return distil(h, w, teacher) + (z - top[:, None]).exp().sum(1), top

    (h, w, _), others = head(), (randn(403, 8), randn(403))

    def gradients(fn, write):
        teacher, bias = (each.clone() for each in others)
        losses, top = fn(h, w, teacher, bias)
        for each in (teacher, bias, top):
            write(each)
        return torch.autograd.grad(losses.square().sum(), (h, w))

    fast = autochunk.compile(fn, num_chunks=8, strict=True)
    for write in (torch.Tensor.zero_, lambda each: each.data.zero_()):
        assert worst_error(gradients(fast, write), gradients(fn, write)) < 1e-5
    assert any(loop["backward"] for loop in last_report().regions[0]["loops"])


def test_an_input_that_both_the_graph_and_its_caller_write_to():
    def fn(h, w, bias):
        bias[0] = 3
        return (h @ w.T + bias).var(0)

    (h, w, _), bias = head(), randn(403)

    def gradients(fn):
        result = fn(h, w, own := bias.clone())
        own.zero_()
        return torch.autograd.grad(result.square().sum(), (h, w))

    fast = autochunk.compile(fn, num_chunks=8, strict=True)
    assert worst_error(gradients(fast), gradients(fn)) < 1e-5


def _updated_twice(bias):
    bias[0] = 3
    between = bias.clone()
    bias += torch.arange(403)
    return between


@pytest.mark.parametrize(
    "alike",
    [
        torch.clone,
        lambda b: b + torch.zeros_like(b),
        lambda b: b * 1,
        lambda b: b.double().float(),
        _updated_twice,
    ],
)
def test_a_value_that_inductor_may_leave_in_its_input(alike):
    def fn(h, w, bias):
        return (h @ w.T + alike(bias)).log_softmax(1)[:, 0]

    (h, w, _), bias = head(), randn(403)

    def gradients(fn):
        result = fn(h, w, own := bias.clone())
        own.zero_()
        return torch.autograd.grad(result.square().sum(), (h, w))

    fast = autochunk.compile(fn, num_chunks=8, strict=True)
    assert worst_error(gradients(fast), gradients(fn)) < 1e-5


def test_an_input_that_the_partitioner_could_convert_again_in_backward():
    def fn(h, w, y):
        return F.cross_entropy(torch.cdist(h.double(), w.double()), y)

    h, w, y = head()

    def gradients(fn):
        leaves = [each.detach().clone().requires_grad_() for each in (h, w)]
        loss = fn(*leaves, y)
        for each in leaves:
            each.data.zero_()
        return torch.autograd.grad(loss, leaves)

    fast = autochunk.compile(fn, num_chunks=8, strict=True)
    assert worst_error(gradients(fast), gradients(fn)) < 1e-5


def test_verify_sees_a_backward_that_reads_an_overwritten_input(monkeypatch):
    def without_snapshots(*arguments, chunk=_core.chunk):
        answer = chunk(*arguments)
        for check in answer["checks"].values():
            for node in check["after"]["nodes"]:
                if "snapshot" in node.get("tags", ()):
                    node["target"] = "aten.alias.default"
        return answer

    monkeypatch.setattr(_core, "chunk", without_snapshots)
    with pytest.raises(autochunk.ChunkingError, match="other results in chunks"):
        autochunk.compile(distil, num_chunks=8, verify=True)(*head()[:2], randn(403, 8))


@torch.library.custom_op("test_writes::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> torch.Tensor:
    return x.add_(5).sum()


bump.register_fake(lambda x: x.new_empty(()))


def under_autocast(bias):
    with torch.autocast("cpu", enabled=False):
        return bias.add_(5).sum()


WRITES = {
    "autocast": under_autocast,
    "custom op": bump,
    "statistics": lambda b: F.batch_norm(torch.full((2, 200), 50.0), b, b * 0, training=True),
    "out": lambda b: torch.mul(b.flip(0), 3, out=b).sum(),
    "second operand": lambda b: torch.broadcast_tensors(b + 1, b)[1].add_(5).sum(),
    "undeclared view": lambda b: torch.atleast_2d(b).add_(5).sum(),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_in_an_archive(name, tmp_path):
    def fn(h, w, bias):
        first = (h @ w.T + bias).logsumexp(1)
        z = h[:9] @ w.T + bias
        extra = WRITES[name](bias)
        return first, z.logsumexp(1), extra, (h @ w.T * bias).amax(1)

    inputs = randn(96, 4), randn(200, 4), randn(200)
    before, after = archives(fn, inputs, tmp_path, "--verify")
    want, got = (module(*(each.clone() for each in inputs)) for module in (before, after))
    assert worst_error(got, want) < 1e-5


def test_a_clone_in_an_archive_does_not_become_an_alias(tmp_path):
    def fn(h, w):
        z = h @ w.T
        lse, last, banned = z.logsumexp(1), z[-1], z.clone()[-1]
        banned[0] = -1e4
        return last, banned, lse

    inputs = randn(96, 4), randn(200, 4)
    assert worst_error(archives(fn, inputs, tmp_path)[1](*inputs), fn(*inputs)) < 1e-5


def test_a_write_without_gradients_keeps_the_gradient_of_what_it_writes_to(tmp_path):
    def fn(h, w):
        losses = (h @ w.T).logsumexp(1) * 2
        with torch.no_grad():
            losses.sub_(1)
        return losses * 3

    h, w, _ = head()
    assert worst_error(step(archives(fn, (h, w), tmp_path)[1], (h, w)), step(fn, (h, w))) < 1e-5


def test_the_table_of_effects_has_all_that_this_pytorch_declares():
    listed = {}
    for paragraph in (ROOT / "graph/aten_effects.txt").read_text().split("\n\n")[1:]:
        title, names = paragraph.split("\n", 1)
        listed |= {name: [set(side.split()) for side in title.split(";")] for name in names.split()}
    declared = {name: effects for name, effects in effects_by_op().items() if name in listed}
    assert len(declared) > 1000
    for name, effects in declared.items():
        writes, aliases = listed[name]
        assert set(map(str, effects.writes)) <= writes, name
        assert ANY in aliases or set(map(str, effects.aliases)) <= aliases, name


def test_a_teacher_that_is_a_parameter_and_is_overwritten_before_backward():
    """The partitioner takes a parameter as free to save, and would rather have it than a copy."""
    (h, w, _), teacher = head(), torch.nn.Linear(8, 403, bias=False).requires_grad_(False)

    def fn(h, w):
        return distil(h, w, teacher.weight)

    def gradients(fn):
        losses = fn(h, w)
        teacher.weight.data.neg_()
        found = torch.autograd.grad(losses.square().sum(), (h, w))
        teacher.weight.data.neg_()
        return found

    fast = autochunk.compile(fn, num_chunks=8, strict=True)
    assert worst_error(gradients(fast), gradients(fn)) < 1e-5


def test_a_literal_that_backward_needs_again():
    def fn(h, w, bias):
        z = h[:, :1] * w[:, 0] + bias
        z[0] = 0.5
        return F.kl_div(z.log_softmax(1), z.detach().mul(2).softmax(1), reduction="none").sum(1)

    inputs = (*head()[:2], randn(403))
    fast = autochunk.compile(fn, memory_budget="50%", strict=True)
    assert worst_error(step(fast, inputs), step(fn, inputs)) < 1e-5
