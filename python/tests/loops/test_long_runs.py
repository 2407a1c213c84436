import gc
import random
from concurrent.futures import ThreadPoolExecutor

import torch
from measure import step, worst_error
from support import head, linear_ce
from torch._subclasses import FakeTensorMode

import autochunk
from autochunk._torch._segments import SegmentCompiler


def live_bytes():
    gc.collect()
    tensors = [each for each in gc.get_objects() if type(each) is torch.Tensor]
    return sum(t.untyped_storage().nbytes() for t in tensors), len(gc.get_objects())


def test_changing_lengths_cause_neither_growth_nor_steady_recompiling(monkeypatch):
    compiled, compile_ = [], SegmentCompiler.compile
    monkeypatch.setattr(
        "autochunk._torch._segments.SegmentCompiler.compile",
        lambda *a: compiled.append(1) or compile_(*a),
    )
    fast, lengths = autochunk.compile(linear_ce, num_chunks=8), random.Random(0)

    def check(inputs):
        assert worst_error(step(fast, inputs), step(linear_ce, inputs)) < 1e-4

    def run(steps):
        for _ in range(steps):
            check(head(tokens=lengths.randint(40, 600)))
        return len(autochunk.reports()), len(compiled), *live_bytes()

    early, late = run(250), run(250)
    assert late[:3] == early[:3] and late[3] < early[3] + 5000
    assert autochunk.reports()[-1].regions


def test_two_threads():
    fast = autochunk.compile(linear_ce, num_chunks=8, dynamic=True)

    def errors(tokens):
        inputs = head(tokens=tokens)
        want = step(linear_ce, inputs)
        return [worst_error(step(fast, inputs), want) for _ in range(50)]

    before = torch._dynamo.config.reorderable_logging_functions.copy()
    # Without a GPU, PyTorch 2.11 crashes later on if the first thread to make fake tensors ends.
    with FakeTensorMode():
        pass
    # Its `dynamic=True` sets this for all threads, and two of them may fail to set it back.
    restored = torch._dynamo.config.patch(assume_static_by_default=True)
    with restored, ThreadPoolExecutor(2) as pool:
        assert max(max(each) for each in pool.map(errors, [201, 333])) < 1e-4
    assert torch._dynamo.config.reorderable_logging_functions == before
