"""Kernels under compile and defer."""

import pytest
import torch
import zoo
from case import WORKLOADS, Size
from measure import step
from support import error_of, last_report
from tiling import DEVICE, PROFILE, Tiled

import autochunk
from autochunk._kernels import _availability
from autochunk._loops import _loop

SIZE = Size(batch=2, seq=75, hidden=8, vocab=301, dtype=torch.bfloat16, device=DEVICE)


@pytest.fixture(autouse=True)
def forced(kernels, monkeypatch):
    flags = _availability.flags
    monkeypatch.setattr(_availability, "flags", lambda graph: [*flags(graph), "--force-kernels"])


def kernels_of_last_report():
    return [kernel for region in last_report().regions for kernel in region["kernels"]]


def narrow_attention(size):
    return zoo.attention, [size.leaf(1, 2, 150, 4) for _ in range(3)]


def test_a_loop_around_a_kernel(monkeypatch):
    monkeypatch.setenv("AUTOCHUNK_DEVICE_PROFILE", f"{PROFILE},widest_product=0")
    fn, inputs = WORKLOADS["ce_ignore_3d"](SIZE)
    assert error_of(autochunk.compile(fn, num_chunks=3, verify=True), fn, inputs) < 0.008
    assert [kernel["stores"] for kernel in kernels_of_last_report()] == [True]
    assert "a kernel over the tiles of [150, 301], which it stores once" in str(last_report())


@pytest.mark.parametrize(("case", "widest"), [(zoo.linear_ce, 0), (narrow_attention, 256)])
def test_kernels_are_compiled_ahead_for_the_layouts_they_get(case, widest, monkeypatch):
    from autochunk._kernels import _launch, _tuning

    def layouts(op, tensors, repeats):
        return repr([op.outline, repeats, [(x.shape, _launch._strides(x)) for x in tensors]])

    ahead, built, tuned = set(), {}, _tuning.tuned

    def spy(op, *arguments):
        built.setdefault(op, layouts(op, *arguments))
        return tuned(op, *arguments)

    monkeypatch.setenv("AUTOCHUNK_DEVICE_PROFILE", f"{PROFILE},widest_product={widest}")
    monkeypatch.setattr(_tuning, "compile_ahead", lambda *given: ahead.add(layouts(*given)))
    monkeypatch.setattr(_tuning, "tuned", spy)
    _loop._load.cache_clear()
    fn, inputs = case(SIZE)
    with torch._inductor.config.patch(fx_graph_cache=False):
        step(autochunk.compile(fn, num_chunks=3, dynamic=case is zoo.linear_ce), inputs)
    assert len(built) > 1 and ahead == set(built.values())


def test_scalar_constants_are_not_saved_for_backward():
    saved = []
    fn, inputs = narrow_attention(SIZE)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        autochunk.compile(fn, num_chunks=3)(*inputs)
    assert kernels_of_last_report() and saved
    assert all(x.dim() > 0 for x in saved)


def test_dynamic_lengths_share_one_graph():
    fast = autochunk.compile(zoo.attention, num_chunks=3, dynamic=True, verify=True)
    for length in (70, 33, 2, 128):
        inputs = [SIZE.data(1, 2, length, 4) for _ in range(3)]
        with torch.compiler.set_stance("default" if length == 70 else "fail_on_recompile"):
            assert error_of(fast, zoo.attention, inputs) < 0.006
    assert len(kernels_of_last_report()) == 1


def test_shifted_labels_with_a_dynamic_batch_and_length():
    fast = autochunk.compile(zoo.shifted_loss, num_chunks=3, dynamic=True)
    assert error_of(fast, zoo.shifted_loss, zoo.batched_head(SIZE)) < 0.008
    assert kernels_of_last_report()


@pytest.mark.parametrize("way_in", [autochunk.compile, autochunk.defer])
@pytest.mark.parametrize("wanted", [True, False])
def test_they_can_be_turned_off(way_in, wanted):
    def fn(x, y):
        return (x @ y.T).float().logsumexp(1)

    inputs = SIZE.data(300, 4), SIZE.data(500, 4)
    assert error_of(way_in(fn, num_chunks=3, kernels=wanted), fn, inputs) < 0.005
    assert last_report().regions and bool(kernels_of_last_report()) == wanted


def test_a_graph_that_rounds_each_op_gets_none():
    graph = torch.fx.Graph()
    graph.placeholder("x").meta["val"] = SIZE.data(2)
    assert "--kernels" in _availability.flags(graph)
    with torch._inductor.config.patch(emulate_precision_casts=True):
        assert "--kernels" not in _availability.flags(graph)


@pytest.mark.parametrize("widest", [0, 256])
def test_one_that_fails_to_build_runs_as_a_loop(widest, monkeypatch):
    def fail(*_):
        raise RuntimeError("no assembler")

    monkeypatch.setattr("autochunk._kernels._launch._functions", fail)
    tiled = Tiled(*WORKLOADS["linear_ce"](SIZE), widest)
    with pytest.warns(autochunk.ChunkingWarning, match="could not be built.*no assembler"):
        assert tiled.kernels and tiled.is_right()
    graph = torch.fx.Graph()
    graph.placeholder("x").meta["val"] = SIZE.data(2)
    assert "--kernels" not in _availability.flags(graph)


@pytest.mark.skipif(DEVICE == "cpu", reason="the interpreter times nothing")
def test_deterministic_mode_times_nothing_and_repeats_its_bits(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    monkeypatch.delattr("autochunk._kernels._tuning._milliseconds")
    fn, inputs = WORKLOADS["ce_ignore_3d"](Size(8, 1024, 384, 50257, torch.bfloat16, DEVICE))
    torch.use_deterministic_algorithms(True)
    try:
        fast = autochunk.compile(fn, num_chunks=3)
        first, second = step(fast, inputs), step(fast, inputs)
    finally:
        torch.use_deterministic_algorithms(False)
    assert kernels_of_last_report() and all(map(torch.equal, first, second))
