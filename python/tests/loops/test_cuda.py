import warnings
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import traps  # noqa: F401
import zoo  # noqa: F401  Registers the workloads.
from case import WORKLOADS, Size
from measure import fresh, step, worst_error
from support import error_of, last_report

import autochunk
from autochunk._loops import _product

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SIZE = Size(batch=4, seq=1024, hidden=64, vocab=8195, dtype=torch.bfloat16, device="cuda")


@pytest.mark.parametrize("name", ["linear_ce", "clip", "swiglu_mlp"])
def test_cuda_graphs(name):
    fn, inputs = WORKLOADS[name](SIZE)
    fast = autochunk.compile(fn, num_chunks=7, mode="reduce-overhead")
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for _ in range(4):
        inputs = WORKLOADS[name](SIZE)[1]
        torch.compiler.cudagraph_mark_step_begin()
        assert error_of(fast, fn, inputs) < 0.02
    assert last_report().regions
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@pytest.mark.parametrize(("name", "waits"), [("ce_ignore_3d", 1), ("dpo", 0)])
def test_a_step_waits_for_the_device_only_to_count_its_rows(name, waits):
    fn, inputs = WORKLOADS[name](SIZE)
    fast = autochunk.compile(fn, num_chunks=7)
    want = step(fast, inputs)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            got = step(fast, inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert last_report().regions and worst_error(got, want) == 0
    assert sum("synchronizing" in str(each.message) for each in caught) <= waits


@pytest.mark.parametrize("count", [2, 16])
def test_more_elements_than_32_bits_count(count):
    """With two chunks, even one of them has."""
    if torch.cuda.mem_get_info()[0] < 16 * 2**30:
        pytest.skip("needs 16 GiB")
    tokens, vocab = 90_001, 50_257
    inputs = [SIZE.leaf(tokens, 64), SIZE.weight(vocab, 64), SIZE.ids(vocab, tokens)]

    def losses(h, w, y):
        return F.cross_entropy(F.linear(h, w).float(), y, reduction="none")

    def piecewise(h, w, y):
        pieces = zip(h.split(4096), y.split(4096), strict=True)
        recomputed = torch.utils.checkpoint.checkpoint
        return torch.cat([recomputed(losses, a, w, b, use_reentrant=False) for a, b in pieces])

    want = step(
        piecewise, [fresh(t, torch.float32 if t.requires_grad else t.dtype) for t in inputs]
    )
    assert worst_error(step(autochunk.compile(losses, num_chunks=count), inputs), want) < 0.006
    assert last_report().regions


def test_float16_accumulation(request):
    """cuBLAS then refuses the float32 result that a weight's gradient is summed in."""
    matmul = torch.backends.cuda.matmul
    matmul.allow_fp16_accumulation = True
    request.addfinalizer(lambda: setattr(matmul, "allow_fp16_accumulation", False))
    size = Size(batch=4, seq=256, hidden=64, vocab=8195, dtype=torch.float16, device="cuda")
    inputs = size.leaf(1024, 64), size.weight(8195, 64), size.ids(8195, 1024)

    def fn(h, w, y):
        return F.cross_entropy(F.linear(h, w).float(), y, reduction="sum")

    ours = error_of(autochunk.compile(fn, num_chunks=4, strict=True), fn, inputs)
    assert ours <= 1.5 * error_of(fn, fn, inputs) + 0.002
    assert torch.backends.cuda.matmul.allow_fp16_accumulation


def test_a_running_total_in_half_precision_is_as_precise_as_compile():
    fn, inputs = WORKLOADS["running_total"](SIZE)
    ours = error_of(autochunk.compile(fn, num_chunks=7, strict=True), fn, inputs)
    assert ours <= 2 * error_of(torch.compile(fn), fn, inputs) + 0.002


def test_a_loop_runs_on_the_stream_of_its_line():
    side, streams = torch.Stream(device="cuda"), set()

    def fn(h, w):
        with side:
            return (h @ w.T).float().logsumexp(1)

    def call_library(*args, multiply=_product._call_library):
        streams.add(torch.cuda.current_stream().stream_id)
        return multiply(*args)

    h, w = SIZE.leaf(4096, 64).detach(), SIZE.weight(8195, 64).detach()
    torch.cuda.synchronize()
    with mock.patch.object(_product, "_call_library", call_library):
        got = autochunk.compile(fn, num_chunks=7, strict=True, kernels=False)(h, w)
    want = fn(h, w)
    torch.cuda.synchronize()
    assert worst_error([got], [want]) < 0.01
    # Before 2.12, Inductor runs all of a graph on the caller's stream.
    assert streams == {side.stream_id} or torch.__version__ < "2.12"


@pytest.mark.parametrize("name", ["linear_ce", "swiglu_mlp"])
def test_deferred(name):
    fn, inputs = WORKLOADS[name](SIZE)
    assert error_of(autochunk.defer(fn, num_chunks=7, strict=True), fn, inputs) < 2e-2
