"""What the core does for a GPU, on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from case import WORKLOADS, Size
from measure import peak_bytes, step
from support import error_of, head, last_report, linear_ce
from tiling import DEVICE, Tiled
from zoo import up

import autochunk
from autochunk._loops import _loop, _program

# Rows long enough to be padded, and not aligned.
WIDE = Size(batch=2, seq=128, hidden=8, vocab=1203, dtype=torch.float32, device="cpu")


@pytest.fixture
def as_for_a_gpu(monkeypatch):
    monkeypatch.setattr("autochunk._debug._bisect_state.flags", lambda: ["--as-device=cuda"])
    empty = torch.empty

    def poisoned(*args, **kwargs):
        tensor = empty(*args, **kwargs)
        is_real = type(tensor) is torch.Tensor and tensor.is_floating_point()
        return tensor.fill_(torch.nan) if is_real else tensor

    monkeypatch.setattr(torch, "empty", poisoned)


@pytest.mark.parametrize("name", ["linear_ce_bias", "ce_with_metrics", "clip"])
def test_nothing_in_the_padding_reaches_a_result(name, as_for_a_gpu):
    fn, inputs = WORKLOADS[name](WIDE)
    assert error_of(autochunk.compile(fn, num_chunks=2), fn, inputs) < 1e-5
    assert last_report().regions


@pytest.mark.parametrize(("rows", "padded"), [("topk", False), ("product", True)])
def test_rows_are_not_padded_just_to_be_copied(rows, padded, kernels, monkeypatch):
    def fn(h, w):
        scores = (h @ w.T).tanh()
        return scores.topk(3).values if rows == "topk" else scores @ w

    widths, buffer = set(), _program._buffer
    monkeypatch.setattr(_program, "_buffer", lambda *x: widths.add(x[2][-1]) or buffer(*x))
    size = Size(batch=2, seq=64, hidden=8, vocab=1203, dtype=torch.bfloat16, device=DEVICE)
    assert Tiled(fn, (size.data(1203, 8), size.data(1203, 8)), widest=0).is_right()
    assert widths == {1216 if padded else 1203}


@pytest.mark.parametrize(("window", "lookups"), [(1, 1), (5, 3)])
def test_kernels_are_looked_up_once_unless_the_offset_matters(window, lookups, monkeypatch):
    def fn(x, wide, narrow):
        return F.conv1d(F.conv1d(x, wide).tanh().softmax(1), narrow, padding=window // 2)

    segments, bind = [], _program._bind_segment
    monkeypatch.setattr(_program, "_bind_segment", lambda *x: segments.append(x[0]) or bind(*x))
    inputs = WIDE.data(1, 2, 960), WIDE.data(64, 2, 1), WIDE.data(2, 64, window)
    assert Tiled(fn, inputs, flags=[]).is_right()
    assert {segments.count(each) for each in segments} == {lookups}


def test_a_users_op_may_lay_out_each_chunk_differently(monkeypatch):
    monkeypatch.setattr("autochunk._rules._registered", {})

    @torch.library.custom_op("test_lowering::scores", mutates_args=())
    def scores(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
        return q @ k.T if q.any() else (k @ q.T).T

    scores.register_fake(lambda q, k: q.new_empty(len(q), len(k)))
    autochunk.register_rule(scores, "q_,k_->qk")

    def fn(q, k):
        return (scores(q, k) + k[:, 0]).logsumexp(1)

    q, k = WIDE.data(576, 8), WIDE.data(301, 8)
    q[384:] = 0
    assert error_of(autochunk.compile(fn, num_chunks=3, strict=True), fn, (q, k)) < 1e-5
    assert last_report().regions[0]["loops"][0]["extent"] == 576


def test_native_accumulation_trades_precision_for_memory():
    inputs = [t.bfloat16() if t.is_floating_point() else t for t in head(tokens=1024)]
    errors, peaks = [], []
    for accumulate in ("float32", "native"):
        fast = autochunk.compile(linear_ce, num_chunks=128, accumulate=accumulate)
        errors.append(error_of(fast, linear_ce, inputs))
        peaks.append(last_report().peak_after)
    assert errors[0] < 0.005 < errors[1] < 0.05 and peaks[1] < peaks[0]
    with pytest.raises(ValueError, match="float32 or native"):
        autochunk.compile(linear_ce, accumulate="fp32")


@pytest.mark.parametrize("trains", [False, True])
def test_a_returned_column_does_not_keep_the_whole_in_memory(trains):
    def first_column(h, w):
        return up(h @ w.T).log_softmax(-1)[:, 0]

    inputs = [t.detach().requires_grad_(trains) for t in head(tokens=512)[:2]]
    fast = autochunk.compile(first_column, num_chunks=16)
    assert error_of(fast, first_column, inputs) < 1e-5
    assert peak_bytes(lambda: step(fast, inputs), "cpu") < 512 * 403


@pytest.mark.parametrize("seq", [48, 25], ids=["aligned slices", "unaligned slices"])
@pytest.mark.parametrize("name", ["linear_ce", "grpo"])
def test_a_heads_calls_write_its_results_themselves(name, seq, kernels, monkeypatch):
    merged, merge = [], _loop._Loop._merge

    def spy(loop, targets, parts, is_first):
        merged.append([part for part in parts if part is not None])
        merge(loop, targets, parts, is_first)

    monkeypatch.setattr(_loop._Loop, "_merge", spy)
    size = Size(batch=3, seq=seq, hidden=8, vocab=403, dtype=torch.bfloat16, device=DEVICE)
    assert Tiled(*WORKLOADS[name](size), widest=0).is_right()
    assert merged == [[]] * 3
