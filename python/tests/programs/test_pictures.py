"""Convolutional networks on one picture, which only chunks that overlap can cut."""

import functools

import pytest
import torch
import torch.nn.functional as F
from measure import peak_bytes, step, worst_error
from support import SMALL, archives, error_of, last_report
from tiling import Tiled
from torch.utils.checkpoint import checkpoint

import autochunk

C = 8


def padded(mode):
    return lambda x, w: F.conv2d(F.pad(x, (1, 2, 2, 1), mode), w)


def resized(mode, **options):
    return lambda x, w: F.interpolate(x, mode=mode, **options)


def u_net(x, w):
    low = F.conv2d(F.max_pool2d(x, 2), w, padding=1).relu()
    return x + F.conv_transpose2d(low, w[..., :2, :2], stride=2)


def two_norms(x, w):
    x = F.conv2d(F.silu(F.group_norm(x, 2, w[0, :, 0, 0], w[1, :, 0, 0])), w, padding=1)
    return F.batch_norm(x, None, None, training=True).relu()


def as_volume(x, w):
    x = F.conv3d(x.unflatten(3, (4, -1)), w[..., None], padding=(1, 1, 0))
    return F.avg_pool3d(F.max_pool3d(x, (3, 1, 1), 1, (1, 0, 0)), (2, 1, 1)).flatten(3)


LAYERS = {
    "strided": lambda x, w: F.conv2d(x, w, w[0, :, 0, 0], stride=2, padding=2, dilation=2),
    "grouped": lambda x, w: F.conv2d(x, w[:, :2, :2], padding="same", groups=4),
    "transposed": lambda x, w: F.conv_transpose2d(x, w, stride=2, padding=1, output_padding=1),
    **{mode: padded(mode) for mode in ("constant", "reflect", "replicate", "circular")},
    "nearest": resized("nearest", scale_factor=2),
    "nearest_exact": resized("nearest-exact", scale_factor=1.5),
    "bilinear": resized("bilinear", size=(803, 100)),
    "corners": resized("bilinear", scale_factor=2, align_corners=True),
    "bicubic": resized("bicubic", scale_factor=2),
    "max_pool": lambda x, w: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "avg_pool": lambda x, w: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "adaptive_pool": lambda x, w: F.adaptive_avg_pool2d(x, (x.size(2) // 2, 48)),
    "shuffle": lambda x, w: F.pixel_shuffle(F.pixel_unshuffle(x, 2).flip(1), 2),
    "unfold": lambda x, w: x.unfold(2, 5, 2).sin().sum(-1),
    "im2col": lambda x, w: F.unfold(x, 3, padding=1).view(1, C, 9, *x.shape[2:]).sin().sum(2),
    "shifted": lambda x, w: x[..., 2:, 1:] * x[..., :-2, :-1],
    "instance_norm": lambda x, w: F.instance_norm(x),
    "two_norms": two_norms,
    "u_net": u_net,
    "volume": as_volume,
}


def network(layer, rows=480):
    def fn(picture, first, w, last):
        x = layer(F.conv2d(picture, first, padding=1).tanh(), w)
        return F.conv2d(x.tanh(), last, padding=1)

    weights = (SMALL.leaf(*shape, 3, 3, scale=0.2) for shape in ((C, 1), (C, C), (1, C)))
    return fn, (SMALL.leaf(1, 1, rows, 96), *weights)


# Circular padding writes in place, which only a real compilation takes out.
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "circular"])
def test_a_layer_and_its_gradient_are_cut(name):
    fn, inputs = network(LAYERS[name])
    chunked = Tiled(fn, inputs, flags=[], plan="--memory-budget=40%")
    assert chunked.loops and chunked.report["peak_after"] <= 0.4 * chunked.report["peak_before"]
    assert chunked.is_right()


# Export leaves im2col as one op.
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "im2col"])
def test_an_archive_is_cut(name, tmp_path):
    fn, inputs = network(LAYERS[name])
    inputs = [each.detach() for each in inputs]
    whole, chunked = archives(fn, inputs, tmp_path)
    assert worst_error(step(chunked, inputs), step(whole, inputs)) < 1e-5
    peaks = [peak_bytes(lambda f=f: step(f, inputs), "cpu") for f in (whole, chunked)]
    assert peaks[1] < 0.7 * peaks[0]


def test_a_signal_in_float64(tmp_path):
    def fn(signal, first, last):
        x = F.interpolate(F.group_norm(F.conv1d(signal, first), 2), scale_factor=2)
        return F.conv1d(x.sin(), last)

    inputs = [torch.randn(shape).double() for shape in ((1, 1, 999), (C, 1, 3), (1, C, 3))]
    whole, chunked = archives(fn, inputs, tmp_path)
    assert worst_error(step(chunked, inputs), step(whole, inputs)) < 1e-12
    peaks = [peak_bytes(lambda f=f: step(f, inputs), "cpu") for f in (whole, chunked)]
    assert peaks[1] < 0.4 * peaks[0]


def test_a_norm_far_from_zero_keeps_its_variance():
    fn, inputs = network(lambda x, w: F.instance_norm(x + 300))
    assert Tiled(fn, inputs, flags=[], plan="--memory-budget=40%").is_right()


@pytest.mark.parametrize(
    ("route", "name"), [(autochunk.compile, "nearest"), (autochunk.defer, "transposed")]
)
def test_a_step_stays_within_its_budget(route, name):
    layers, inputs = network(LAYERS[name], rows=2400)

    def fn(*inputs):
        return layers(*inputs).square().mean()

    chunked = route(fn, memory_budget="12MiB", strict=True)
    assert error_of(chunked, fn, inputs) < 1e-4
    peaks = [peak_bytes(lambda f=f: step(f, inputs), "cpu") for f in (chunked, fn)]
    assert peaks[0] < 12 * 2**20 < peaks[1] / 2


@pytest.mark.parametrize(
    "layer",
    [
        resized("bicubic", scale_factor=2),
        resized("bilinear", scale_factor=2),
        lambda x, w: F.pixel_shuffle(x, 2),
        lambda x, w: F.group_norm(x, 4),
    ],
    ids=["bicubic", "bilinear", "pixel_shuffle", "group_norm"],
)
def test_the_prediction_counts_what_is_stored_to_lay_a_picture_out(layer):
    def fn(picture, first, last):
        x = layer(F.conv2d(picture, first, padding=1), None)
        return F.conv2d(x, last[:, : x.shape[1]])

    inputs = SMALL.data(1, 3, 200, 160), SMALL.data(32, 3, 3, 3), SMALL.data(2, 32, 3, 3)
    whole = autochunk.compile(fn, memory_budget="1GiB")
    whole(*inputs)
    measured = peak_bytes(lambda: whole(*inputs), "cpu")
    assert last_report().peak_after == pytest.approx(measured, rel=0.1)


def upscaler(picture, first, last):
    x = F.conv2d(picture, first, padding=1).relu()
    return F.conv2d(F.interpolate(x, scale_factor=2, mode="bilinear"), last, padding=1)


def upscaler_inputs(rows):
    return SMALL.leaf(1, 1, rows, 96), SMALL.leaf(32, 1, 3, 3), SMALL.leaf(1, 32, 3, 3, scale=0.1)


@pytest.mark.parametrize("read", [autochunk.materialize, lambda x: x.clone().numpy()])
def test_a_deferred_picture_that_outgrows_its_input_is_computed_in_chunks(read):
    deferred = autochunk.defer(upscaler, memory_budget="10MiB", strict=True)
    for rows in (900, 1001):
        inputs = [each.detach() for each in upscaler_inputs(rows)]
        got = torch.as_tensor(read(deferred(*inputs)))
        torch.testing.assert_close(got, upscaler(*inputs), rtol=0, atol=1e-3)
        peak = peak_bytes(lambda inputs=inputs: read(deferred(*inputs)), "cpu")
        assert peak < 13 * 2**20 < peak_bytes(lambda inputs=inputs: upscaler(*inputs), "cpu") / 3


@pytest.mark.parametrize(
    "call", [lambda fn, *inputs: fn(*inputs), functools.partial(checkpoint, use_reentrant=False)]
)
@pytest.mark.unfused
def test_a_deferred_picture_that_outgrows_its_input_has_its_gradient(call):
    deferred = autochunk.defer(upscaler, memory_budget="16MiB", strict=True)

    def with_loss(fn):
        def run(*inputs):
            picture = fn(*inputs)
            loss = picture.square().mean()
            return autochunk.materialize(picture), loss

        return functools.partial(call, run)

    assert error_of(with_loss(deferred), with_loss(upscaler), upscaler_inputs(900)) < 1e-4
    assert last_report().regions


@pytest.mark.parametrize("name", ["strided", "nearest"])
@pytest.mark.unfused
def test_pictures_of_other_sizes(name):
    fn, _ = network(LAYERS[name])
    chunked = autochunk.compile(fn, memory_budget="40%", strict=True)
    for rows in (900, 1001, 950):
        inputs = [each.detach() for each in network(LAYERS[name], rows)[1]]
        assert error_of(chunked, fn, inputs) < 1e-5
    assert torch._dynamo.config.automatic_dynamic_shapes


@pytest.mark.unfused
def test_sizes_are_fixed_where_interpolation_needs_it():
    def fn(picture, first, w, last):
        x = F.conv2d(F.conv2d(picture, first, padding=1).relu(), w, padding=1)
        return F.conv2d(F.interpolate(x, scale_factor=1.25), last[:, :, :1], stride=2)

    chunked = autochunk.compile(fn, memory_budget="20%", strict=True)
    for rows in (1200, 1600):
        inputs = [each.detach() for each in network(None, rows)[1]]
        assert error_of(chunked, fn, inputs) < 1e-5

    torch.compiler.reset()
    torch._dynamo.mark_dynamic(inputs[0], 2)
    with pytest.warns(autochunk.ChunkingWarning):
        autochunk.compile(fn, memory_budget="20%")(*inputs)
    assert "dynamic=False" in str(last_report())


def strided(picture, first, w, last):
    return F.conv2d(F.conv2d(F.conv2d(picture, first).tanh(), w, stride=2).tanh(), last)


def upscaled(picture, first, w, _):
    x = F.conv2d(picture, first.repeat(32, 1, 1, 1), padding=1).relu()
    detail = F.pixel_shuffle(F.conv2d(x, w[:4].repeat(1, 32, 1, 1), padding=1), 2)
    return detail + F.interpolate(picture, scale_factor=2, mode="bicubic")


@pytest.mark.parametrize(("fn", "trains"), [(strided, True), (upscaled, False)])
@pytest.mark.unfused
def test_a_second_size_is_cut_like_the_first(fn, trains):
    chunked = autochunk.compile(fn, memory_budget="45%", strict=True)
    for rows in (900, 1001):
        inputs = [each.detach().requires_grad_(trains) for each in network(None, rows)[1]]
        assert error_of(chunked, fn, inputs) < 1e-4
        assert last_report().regions


@pytest.mark.unfused
def test_a_size_is_not_blamed_for_a_budget_that_no_size_meets():
    fn, inputs = network(lambda x, w: x)
    inputs = [each.detach() for each in inputs]
    torch._dynamo.mark_dynamic(inputs[0], 2)
    with pytest.warns(autochunk.ChunkingWarning, match="cannot be met"):
        autochunk.compile(fn, memory_budget=1000)(*inputs)
    assert "dynamic-size" not in str(last_report())


def upsampled_loss(x, y):
    return F.cross_entropy(F.interpolate(x, y.shape[1:], mode="bilinear"), y)


def pooled_stem(x, w):
    x = F.conv2d(x, w, stride=2, padding=3) * w[:, :1, :1, 0] + w[:, 1:2, :1, 0]
    return F.max_pool2d(x.relu(), 3, 2, 1).mean((2, 3))


def warped(x, grid, w):
    return F.conv2d(F.grid_sample(x, grid.tanh(), align_corners=False), w).square().mean()


# What Inductor stores of these, or a library copies, is not plain to see in the graph.
BUDGETED = {
    "upsampled_loss": lambda: (upsampled_loss, SMALL.leaf(1, 40, 8, 8), SMALL.ids(40, 1, 192, 96)),
    "pooled_stem": lambda: (pooled_stem, SMALL.data(1, 3, 601, 203), SMALL.data(32, 3, 7, 7)),
    "warped": lambda: (
        warped,
        *(SMALL.leaf(*shape) for shape in [(1, 96, 8, 8), (1, 300, 120, 2), (2, 96, 3, 3)]),
    ),
    "repeated": lambda: (
        lambda x, v: ((x.repeat(48, 1) * v).tanh() @ v).square().mean(),
        *(SMALL.leaf(300, 96), SMALL.leaf(96)),
    ),
    "no_wider": lambda: (
        lambda x, w: F.conv2d(F.conv2d(x, w).relu(), w[:1]),
        *(SMALL.data(1, 16, 600, 100), SMALL.data(16, 16, 3, 3)),
    ),
    "patches": lambda: (
        lambda x, w: F.conv2d(x, w, stride=4).relu().mean((2, 3)),
        *(SMALL.data(1, 3, 800, 400), SMALL.data(96, 3, 4, 4)),
    ),
}


@pytest.mark.parametrize("name", BUDGETED)
def test_a_third_of_the_peak_is_measured_too(name):
    fn, *inputs = BUDGETED[name]()
    chunked = autochunk.compile(fn, memory_budget="33%", strict=True)
    assert error_of(chunked, fn, inputs) < 1e-4
    assert peak_bytes(lambda: step(chunked, inputs), "cpu") <= 0.33 * last_report().peak_before
