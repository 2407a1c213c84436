"""What could make a deferred tensor silently wrong."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from check_program import Finding
from check_script import Halving, check, script_of
from measure import peak_bytes

import autochunk

ROWS, COLUMNS = 200, 3001
later = autochunk.defer(lambda function: function(), num_chunks=4)

pytestmark = pytest.mark.filterwarnings("ignore::autochunk.ChunkingWarning")


def operands():
    torch.manual_seed(0)
    return torch.randn(ROWS, 8, requires_grad=True), torch.randn(COLUMNS, 8, requires_grad=True)


def assert_as_in_eager(use):
    """`use` takes the product and its operands, and may return tensors."""
    outcomes = []
    for wrap in (later, lambda function: function()):
        h, w = operands()
        z = wrap(lambda h=h, w=w: h @ w.T)
        assert (type(z) is not torch.Tensor) == (wrap is later)
        outcomes.append([*map(autochunk.materialize, use(z, h, w) or ()), h.grad, w.grad])
    torch.testing.assert_close(*outcomes, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("first", [1, 21])
def test_random_scripts_agree_with_eager(first):
    verdicts = {seed: check(script_of(seed)) for seed in range(first, first + 20)}
    assert not {seed: v.detail for seed, v in verdicts.items() if v.finding is Finding.FAULT}
    assert sum(v.finding is Finding.RIGHT for v in verdicts.values()) >= 15


def test_a_custom_function_gives_its_own_gradient():
    assert_as_in_eager(lambda z, h, w: (Halving.apply(z).sin().mean() + z.cos().mean()).backward())


def test_a_compiled_function_takes_it():
    loss = torch.compile(lambda z: z.logsumexp(1).sum(), backend="aot_eager")
    assert_as_in_eager(lambda z, h, w: loss(z).backward())


def test_an_extension_gets_data_or_an_error():
    h, w = operands()
    z = later(lambda: h.detach() @ w.detach().T)
    with torch._C.DisableTorchFunction(), pytest.raises(RuntimeError, match="data pointer"):
        z.data_ptr()
    torch.testing.assert_close(torch.from_dlpack(z), h.detach() @ w.detach().T)


def hook(z, loss):
    z.register_hook(lambda gradient: gradient.clamp(max=1e-3))
    loss.backward()


def node_hook(z, loss):
    z.grad_fn.register_prehook(lambda gradients: (gradients[0] * 3,))
    loss.backward()


def retained(z, loss):
    z.retain_grad()
    loss.backward()
    return [z.grad]


def asked(z, loss):
    return torch.autograd.grad(loss, z)


def twice(z, loss):
    loss.backward(retain_graph=True)
    (2 * loss).backward()


@pytest.mark.parametrize("watch", [hook, node_hook, retained, asked, twice])
def test_its_gradient_may_be_watched_after_the_loss_is_read(watch):
    def use(z, h, w):
        loss = z.logsumexp(1).sum()
        loss.item()
        return watch(z, loss)

    assert_as_in_eager(use)


@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.detach().mul_(2),
        lambda w: w.data.mul_(2),
        lambda w: w.detach().numpy().fill(1),
        lambda w: setattr(w, "data", w.data * 2),
    ],
)
def test_it_has_the_values_of_its_own_time(write):
    def use(z, h, w):
        write(w)
        return [z.detach()[5]]

    assert_as_in_eager(use)


def test_an_operand_may_be_freed_and_filled_again_as_fsdp_does():
    h, w = (each.detach() for each in operands())
    want, size = h @ w.T, w.nbytes
    z = later(lambda: h @ w.T)
    w.untyped_storage().resize_(0)
    w.untyped_storage().resize_(size)
    w.fill_(1)
    torch.testing.assert_close(autochunk.materialize(z), want)


def test_an_operand_may_grow_once_its_record_is_gone():
    h, w = (each.detach() for each in operands())
    later(lambda: h @ w.T)
    assert w.resize_(2 * COLUMNS, 8).fill_(1).all()


def test_a_write_that_cannot_be_undone_raises_only_for_the_reader():
    h, w = operands()
    array = w.detach().numpy().copy()
    total = later(lambda: h.detach() @ torch.from_numpy(array).T).sum()
    array[7, 3] += 1
    later(lambda: h + 1)
    with pytest.raises(RuntimeError, match=r"test_hazards\.py.* has since been modified"):
        total.item()


@pytest.mark.parametrize("gradients", [contextlib.nullcontext, torch.no_grad])
def test_what_was_picked_and_read_is_still_found_in_it(gradients):
    h, w = (each.bfloat16() for each in operands())
    with gradients():
        z = later(lambda: (h @ w.T / 9).tanh() * 7)
        top = z.topk(2).values
        top.sum().item()
        assert (z >= top[:, -1:]).sum(1).min() >= 2
        assert (autochunk.materialize(z) == top[:, :1]).any(1).all()


def test_a_pick_that_the_user_has_moved_stays_moved():
    h, w = (each.detach().bfloat16() for each in operands())
    with torch.inference_mode():
        z = later(lambda: h @ w.T)
        top = z.amax(1, True)
        top.sum().item()
        top *= 1.02
        assert (z >= top).sum() == 0 and (autochunk.materialize(z) < top).all()


def test_views_see_writes_and_earlier_results_do_not():
    def use(z, h, w):
        row, before = z[3], z.amax(1)
        z.mul_(2)[:, :5] = 0
        F.cross_entropy(z, torch.arange(ROWS)).backward()
        return [row.clone(), before]

    assert_as_in_eager(use)


def test_the_last_token_needs_no_other():
    h, w = torch.randn(4, 500, 16, requires_grad=True), torch.randn(9001, 16, requires_grad=True)
    logits = autochunk.defer(lambda: h @ w.T, strict=True)

    def step(function):
        last = function()[:, -1]
        return torch.tensor(last[1].tolist()), torch.autograd.grad(last.logsumexp(1).sum(), (h, w))

    torch.testing.assert_close(step(logits), step(lambda: h @ w.T), rtol=1e-4, atol=1e-4)
    assert peak_bytes(lambda: step(logits), "cpu") < 4 * 500 * 9001


def test_code_that_asks_no_override_finds_its_data():
    def use(z, h, w):
        z, parameter = z.detach(), torch.nn.Parameter(torch.zeros(ROWS))
        parameter.data = z.sum(1)
        numbers = torch.tensor([z.mean(), z[1, 2]])
        cuts = (z[:2] > 3).sum(1).cumsum(0)
        return [parameter + 0, numbers, *torch.arange(2 * COLUMNS).tensor_split(cuts)]

    assert_as_in_eager(use)


def test_reading_piece_by_piece_does_not_compute_it_each_time():
    def use(z, h, w):
        last, before = z.detach()[-1], len(autochunk.reports())
        for token in range(30):
            last[token] *= 2 if last[token] < 0 else 0.5
        assert len(autochunk.reports()) <= before + 4
        return [last]

    assert_as_in_eager(use)


def test_a_diagonal_is_filled_in_chunks():
    x = torch.randn(900, 8, requires_grad=True)

    def gradient():
        return torch.autograd.grad((x @ x.T).fill_diagonal_(-torch.inf).logsumexp(1).sum(), x)

    fast = autochunk.defer(gradient, num_chunks=8, strict=True)
    torch.testing.assert_close(fast(), gradient(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_broadcast_that_is_fused_without_a_loop_still_equals_its_own_maximum(dtype):
    def winners(a, b, c):
        z = a[:, None] * b + c
        return (z >= z.amax(1, True)).sum(0)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = [torch.randn(n, device=device).to(dtype) for n in (700, 1100, 1100)]
    torch.testing.assert_close(autochunk.defer(winners, num_chunks=4)(*inputs), winners(*inputs))
