"""Programs of each form that kernels cover, and inputs that are hard on them."""

import dataclasses
import math

import pytest
import torch
import torch.nn.functional as F
import traps
import zoo
from case import WORKLOADS, Size
from tiling import DEVICE, Tiled

from autochunk._kernels import _kernel, _shapes

pytestmark = pytest.mark.usefixtures("kernels")

HALF = Size(batch=2, seq=75, hidden=8, vocab=301, dtype=torch.bfloat16, device=DEVICE)
FLOAT = dataclasses.replace(HALF, dtype=torch.float32)
SIZES = [HALF, FLOAT, dataclasses.replace(HALF, dtype=torch.float16)]
each_type = pytest.mark.parametrize("size", SIZES, ids=lambda size: str(size.dtype))
on_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="too slow for the interpreter")


def loss(h, w, y):
    return F.cross_entropy(zoo.up(F.linear(h, w)), y, reduction="sum")


@pytest.mark.parametrize(
    ("name", "passes", "loops"),
    [
        ("linear_ce", 1, 1),
        ("linear_ce_bias", 1, 1),
        ("ce_softcap_zloss", 1, 1),
        ("ce_with_metrics", 1, 1),
        ("ce_shifted_logits", 1, 1),
        ("ce_smoothing_weights", 3, 1),
        ("distill_kl", 3, 1),
        ("siglip", 1, 1),
        ("dpo", 2, 1),
        ("clip", 3, 1),
        ("eval_loss", 1, 0),
    ],
)
def test_a_head_takes_as_few_passes_as_its_algebra_allows(name, passes, loops):
    tiled = Tiled(*WORKLOADS[name](HALF), widest=0)
    assert (len(tiled.kernels), len(tiled.loops)) == (passes, loops)
    assert tiled.is_right()


@each_type
@pytest.mark.parametrize(("name", "passes"), [("gaussian_kernel", 1), ("linear_ce", 3)])
def test_narrow_products_leave_nothing_to_store(name, passes, size):
    tiled = Tiled(*WORKLOADS[name](size))
    assert len(tiled.kernels) == passes and not tiled.loops
    assert tiled.is_right()


@pytest.mark.parametrize("size", [HALF, FLOAT], ids=["bfloat16", "float32"])
@pytest.mark.parametrize("widest", [0, 256])
@pytest.mark.parametrize("scale", [12, 3000])
def test_huge_logits(size, widest, scale):
    """At 12, only some rows are too far from the guess at their maximum."""
    h, w, y = zoo.flat_head(size)
    h = (h.detach() * scale).requires_grad_()
    y[::3] = (h @ w.T).argmax(1)[::3]
    tiled = Tiled(loss, (h, w, y), widest)
    assert tiled.kernels and tiled.is_right()


BEFORE_THE_MAXIMUM = {
    "nothing": lambda z: z,
    "scaling": lambda z: z * 1.3 + 7,
    "centring": lambda z: z - z.mean(1, keepdim=True),
    "narrowing": lambda z: z.log_softmax(0),
}


@pytest.mark.parametrize("then", BEFORE_THE_MAXIMUM.values(), ids=BEFORE_THE_MAXIMUM)
def test_a_maximum_in_half_precision_meets_the_logits_that_it_came_from(then):
    h, w, _ = zoo.flat_head(HALF)
    h = (h.detach() * 3000).requires_grad_()
    tiled = Tiled(lambda h, w: then(h @ w.T).logsumexp(1), (h, w))
    ours, eager = tiled.errors()
    assert tiled.kernels and ours <= eager + 0.01 < 1


def test_no_log_probability_is_positive():
    h, w, _ = (each.detach() for each in zoo.flat_head(HALF))
    h *= 3000
    tiled = Tiled(zoo.logprobs, (h, w, (h.float() @ w.float().T).argmax(1)))
    assert tiled.kernels and -0.01 < tiled.step()[0].median() <= tiled.step()[0].max() <= 0


def test_a_label_that_is_compared_with_the_maximum_has_its_bits():
    def is_best(h, w, y):
        z = (h @ w.T).float() / 3
        return z.gather(1, y[:, None]) == z.amax(1, keepdim=True)

    h, w, _ = (each.detach() for each in zoo.flat_head(HALF))
    tiled = Tiled(is_best, (h, w, (h.float() @ w.float().T).argmax(1)))
    assert tiled.kernels and tiled.step()[0].all()


@pytest.mark.parametrize("widest", [0, 256])
def test_a_vocabulary_with_a_part_masked(widest):
    def masked(h, w, y, bias):
        return F.cross_entropy(zoo.up(F.linear(h, w, bias)), y, reduction="sum")

    h, w, y = zoo.flat_head(HALF)
    bias = HALF.data(HALF.vocab).index_fill(0, torch.arange(270, device=DEVICE), -math.inf)
    tiled = Tiled(masked, (h, w, y % 31 + 270, bias), widest)
    assert tiled.kernels and tiled.is_right()


@pytest.mark.parametrize("special", [math.nan, math.inf, -math.inf])
def test_a_row_that_is_not_finite(special):
    def summaries(h, w, shift):
        z = h @ w.T + shift
        return z.logsumexp(1), z.amax(1), z.amin(1), z.argmax(1), z.softmax(1) @ w

    h, w, _ = (each.detach() for each in zoo.flat_head(FLOAT))
    shift = FLOAT.data(FLOAT.tokens, 1)
    shift[7] = special
    tiled = Tiled(summaries, (h, w, shift))
    assert len(tiled.kernels) == 1 and tiled.is_right()


ENTROPIES = {
    "by the logits": lambda z: z.logsumexp(1) - (z.softmax(1) * z).sum(1),
    "by the log-probabilities": lambda z: -(z.softmax(1) * z.log_softmax(1)).sum(1),
    "a divergence": lambda z: (z.softmax(1) * (z.log_softmax(1) - (z / 2).log_softmax(1))).sum(1),
}


@pytest.mark.parametrize("name", ENTROPIES)
def test_whole_tiles_of_the_least_float(name):
    def fn(h, w, banned):
        return ENTROPIES[name]((h @ w.T).masked_fill(banned, torch.finfo(torch.float32).min))

    h, w, _ = (each.detach() for each in zoo.flat_head(FLOAT))
    tiled = Tiled(fn, (h, w, (torch.arange(FLOAT.vocab, device=DEVICE) - 150).abs() > 20))
    assert tiled.kernels and tiled.is_right()


def test_a_whole_row_of_the_least_float_has_that_as_its_mean():
    def fn(h, w, banned):
        z = (h @ w.T).masked_fill(banned, -1e38)
        return (z.softmax(1) * z).sum(1)

    h, w, _ = (each.detach() for each in zoo.flat_head(FLOAT))
    tiled = Tiled(fn, (h, w, FLOAT.data(FLOAT.tokens, 1) > 0))
    assert tiled.kernels and tiled.is_right()


def attend(mask):
    def fn(q, k, v, *more):
        position = torch.arange(q.size(-2), device=q.device)
        allowed = mask(position[:, None], position, *more)
        scores = zoo.up(q @ k.mT * 0.2).masked_fill(~allowed, -math.inf)
        return scores.softmax(-1).to(v.dtype) @ v

    return fn


MASKS = {
    "causal": lambda i, j, _: i >= j,
    "window": lambda i, j, _: (i - j).abs() < 20,
    "documents": lambda i, j, ids: (ids[..., None] == ids[..., None, :]) & (i >= j),
    "padding": lambda i, j, ids: (ids == 0)[..., None, :],
    "rows that are masked throughout": lambda i, j, _: i > j + 3,
}


@pytest.mark.parametrize("mask", MASKS)
def test_masked_tiles_are_skipped(mask, monkeypatch):
    shares, bind = [], _kernel.Kernel.bind

    def spy(kernel, repeats, tensors):
        first, end = tensors[-2:]
        shares.append(float((end - first).clamp(0, 200).float().mean()) / 200)
        return bind(kernel, repeats, tensors)

    monkeypatch.setattr(_kernel.Kernel, "bind", spy)
    ids = (torch.arange(200, device=DEVICE) // torch.tensor([[[70]], [[90]]], device=DEVICE)).long()
    tiled = Tiled(attend(MASKS[mask]), (*(HALF.leaf(2, 1, 200, 8) for _ in range(3)), ids))
    assert len(tiled.kernels) == 4 and not tiled.loops and tiled.is_right()
    assert shares[0] < 0.7 and all(kernel["skips"] for kernel in tiled.kernels)


@pytest.mark.parametrize("shape", [(2, 1, 90, 90), (1, 3, 90, 90), (90, 90)])
def test_a_mask_that_heads_share_is_not_copied_for_each(shape):
    q, k, v = (HALF.data(2, 3, 90, 4) for _ in range(3))
    tiled = Tiled(attend(lambda i, j, given: given | (i == j)), (q, k, v, HALF.data(*shape) > 0))
    assert len(tiled.kernels) == 1 and tiled.is_right()


def sparse_encoding(h, w, bias, is_token):
    return (F.linear(h, w, bias).relu().log1p() * is_token[..., None]).max(1).values


@pytest.mark.parametrize("make", [FLOAT.data, FLOAT.leaf], ids=["inference", "training"])
@pytest.mark.parametrize("depth", [4, 130])
def test_a_linear_layer_that_is_pooled_over_each_sequence(make, depth):
    inputs = make(3, 300, depth), make(420, depth), make(420), FLOAT.data(3, 300) > 0
    tiled = Tiled(sparse_encoding, inputs)
    assert tiled.kernels[0]["shape"] == "[3, 420, 300]" and not tiled.kernels[0]["stores"]
    assert tiled.is_right()


def test_a_weight_that_is_broadcast_to_a_batch_of_products():
    inputs = FLOAT.data(200, 4), FLOAT.data(3, 4, 128)
    tiled = Tiled(lambda w, points: (w @ points).relu().amax(2), inputs)
    assert tiled.kernels and not tiled.loops and tiled.is_right()


@each_type
def test_each_query_token_finds_its_best_in_each_document(size):
    def fn(queries, documents, is_padding):
        scores = torch.einsum("qnd,pmd->qpnm", queries, documents)
        return scores.masked_fill(is_padding[:, None], -100).amax(-1).sum(-1)

    tiled = Tiled(fn, (size.data(5, 20, 4), size.data(3, 70, 4), size.data(3, 70) > 0))
    assert [kernel["shape"] for kernel in tiled.kernels] == ["[3, 100, 70]"]
    assert not tiled.loops and tiled.is_right()


def test_a_vocabulary_for_each_sequence():
    def fn(h, w, y, banned):
        logits = zoo.up(h @ w.T).masked_fill(banned, -math.inf)
        return F.cross_entropy(logits.flatten(0, 1), y.flatten())

    h, w, y = zoo.batched_head(HALF)
    banned = (HALF.data(HALF.batch, 1, HALF.vocab) > 0).index_fill(2, y.flatten().clamp_min(0), 0)
    tiled = Tiled(fn, (h, w, y, banned))
    assert tiled.kernels and tiled.is_right()


def test_pairs_of_points_need_no_product():
    def forces(x, mass):
        between = x[:, None] - x[None]
        squared = (between**2).sum(-1) + 0.1
        return (between * (mass / squared**1.5)[..., None]).sum(1), squared.argmin(1)

    tiled = Tiled(forces, (FLOAT.data(150, 3), FLOAT.data(150)))
    assert len(tiled.kernels) == 1 and not tiled.loops and tiled.is_right()


FUNCTIONS = {
    "slow": lambda z: z.erf() + z.sin() * z.cos() + z.tanh() + z.expm1() + z.sigmoid(),
    "positive": lambda z: (p := z.abs() + 1).log() + p.log1p() + p.sqrt() + p.rsqrt() + p**1.3,
    "bases": lambda z: z.exp2() + (z.abs() + 1).log2() + (z.abs() + 1).log10(),
    "angles": lambda z: (s := z.sin() * 0.9).acos() * s.asin() + s.tan() + z.atan() + s.atan2(z),
    "hyperbolic": lambda z: z.sinh() + z.cosh().add(1).acosh() + z.asinh() + (z.sin() / 2).atanh(),
    "periodic": lambda z: (z - z.round()).hypot(z) + z.erfc(),
    "integers": lambda z: z.trunc() + (z * 9).long() % 4,
    "steps": lambda z: z.floor() + z.ceil() + z.sign() + z.clamp(-1, 0.5) + z.relu(),
    "logic": lambda z: torch.where(((z > 0) ^ (z < 1)) | ~(z != 2), z, 1 - z) + (z >= 0.3),
    "activations": lambda z: F.gelu(z) + F.silu(z) + F.softplus(z) + F.logsigmoid(z),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pointwise_ops(name):
    inputs = [each.detach() for each in zoo.flat_head(FLOAT)[:2]]
    tiled = Tiled(lambda h, w: FUNCTIONS[name](h @ w.T).mean(1), inputs)
    assert len(tiled.kernels) == 1 and tiled.is_right()


def test_a_half_is_rounded_to_the_even_neighbour():
    x = F.pad(torch.arange(-100, 100, device=DEVICE)[:, None] / 2, (0, 1))
    tiled = Tiled(lambda x, ones: (x @ ones).round().amax(1), (x, x.new_ones(2, 200)))
    assert tiled.kernels and torch.equal(tiled.step()[0], x[:, 0].round())


def test_the_entropy_of_a_distribution_that_clamps_its_logits():
    def fn(h, w, y, banned):
        logits = zoo.up(h @ w.T).masked_fill(banned, -math.inf)
        policy = torch.distributions.Categorical(logits=logits, validate_args=False)
        return (policy.log_prob(y) + policy.entropy()).mean()

    h, w, y = zoo.flat_head(HALF)
    tiled = Tiled(fn, (h, w, y % 100, torch.arange(HALF.vocab, device=DEVICE) > 170))
    assert tiled.kernels and tiled.is_right()


@pytest.mark.parametrize(
    "fn", [torch.sqrt, torch.tanh, lambda z: z**1.5, lambda z: z**-1.5], ids=range(4)
)
def test_functions_of_our_own_are_as_exact_as_float32(fn):
    sizes = [torch.logspace(-18, 18, 300), torch.linspace(0, 9, 300), torch.tensor([math.inf])]
    if fn in (torch.sqrt, torch.tanh):
        sizes.append(torch.tensor([1e-44, 1e-39, 1e-31, 1e38]))
    x = torch.cat([*sizes, -torch.cat(sizes), torch.tensor([math.nan])]).to(DEVICE)
    inputs = F.pad(x[:, None], (0, 1)), x.new_ones(2, 200)
    tiled = Tiled(lambda x, ones: fn(x @ ones).amax(1), inputs)
    assert tiled.kernels
    want = fn(x.double()).float()
    torch.testing.assert_close(tiled.step()[0], want, rtol=6e-7, atol=0, equal_nan=True)


@pytest.mark.parametrize("pieces", [1, 8])
@pytest.mark.parametrize("name", ["ce_with_metrics", "clip", "distill_kl"])
def test_a_deep_product_in_pieces(name, pieces, monkeypatch):
    shape = _shapes.TileShape(64, 128, 64, 4, 2, pieces)
    candidates = _shapes.candidates
    monkeypatch.setattr(
        _shapes, "candidates", lambda op, *rest: candidates(op, *rest) if op.updates else [[shape]]
    )
    size = dataclasses.replace(HALF, seq=300, hidden=130, vocab=601)
    tiled = Tiled(*WORKLOADS[name](size), widest=0)
    assert tiled.kernels and tiled.is_right()


@pytest.mark.parametrize(("depth", "widest"), [(1, 0), (1, 256), (17, 0), (17, 256), (130, 0)])
def test_any_depth_stride_and_alignment(depth, widest):
    h = HALF.data(901, 2 * depth + 1)[1:, 1::2].requires_grad_()
    w = HALF.data(depth + 1, 950, scale=depth**-0.5)[1:].T.requires_grad_()
    tiled = Tiled(loss, (h, w, HALF.ids(950, 900)), widest)
    assert tiled.kernels and tiled.is_right()


@pytest.mark.parametrize(
    "fn",
    [
        lambda z: (z * (z == z.amax(1, keepdim=True))).sum(1),
        lambda z: z.cumsum(1).sin().sum(1),
        lambda z: z.double().exp().sum(1),
        lambda z: z.lgamma().sum(1),
    ],
    ids=["it meets its maximum", "a scan", "float64", "an op that kernels lack"],
)
def test_what_no_kernel_covers_gets_a_loop(fn):
    inputs = [each.detach() for each in zoo.flat_head(FLOAT)[:2]]
    tiled = Tiled(lambda h, w: fn(h @ w.T), inputs)
    assert tiled.loops and not tiled.kernels


@on_gpu
@pytest.mark.parametrize("size", [HALF, FLOAT], ids=["bfloat16", "float32"])
@pytest.mark.parametrize("widest", [0, 256])
@pytest.mark.parametrize("name", [name for name in WORKLOADS if hasattr(traps, name)])
def test_traps(name, widest, size):
    ours, eager = Tiled(*WORKLOADS[name](size), widest).errors()
    assert ours <= 2 * eager + (0.004 if size is HALF else 2e-6) < math.inf


@pytest.mark.parametrize("depth", [6, 34, 64, 66, 130])
@pytest.mark.parametrize("scale", [1e-35, 1, 1e34])
def test_a_float32_product_is_as_exact_as_the_librarys(depth, scale):
    def fn(x, y, v):
        return (x @ y.T) @ v

    # Without signs, no cancelling hides a bias.
    x, y, v = (FLOAT.data(*shape).abs() for shape in [(150, depth), (201, depth), (201, 5)])
    inputs = x * scale, y, v / 201
    tiled = Tiled(fn, inputs)
    assert tiled.kernels and not tiled.loops
    want = fn(*(each.double() for each in inputs))
    torch.testing.assert_close(tiled.step()[0].double(), want, rtol=1e-6, atol=0)


@pytest.mark.parametrize("coordinates", [3, 16])
def test_a_sum_over_coordinates(coordinates):
    def fn(x, y):
        return (x[:, None] - y).square().sum(-1).neg().logsumexp(1)

    tiled = Tiled(fn, (FLOAT.leaf(300, coordinates), FLOAT.leaf(201, coordinates)))
    assert tiled.kernels and not tiled.loops
    assert tiled.is_right()


def test_infinities_pass_through_a_float32_product():
    x, y = FLOAT.data(150, 20), FLOAT.data(201, 20).abs() + 0.01
    x[0, 0], x[1, 19], x[2, :2], x[3, 5] = math.inf, -math.inf, math.inf, math.nan
    x[2, 1] *= -1
    x[4, 0], y[:, 0] = torch.finfo(x.dtype).min, 0.5
    tiled = Tiled(lambda x, y: (x @ y.T).amax(1), (x, y))
    assert tiled.kernels
    torch.testing.assert_close(tiled.step()[0], (x @ y.T).amax(1), equal_nan=True)
