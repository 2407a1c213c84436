"""Loops obey the settings that the graph around them obeys."""

import os

import pytest
import torch
import torch.nn.functional as F
from measure import step
from support import error_of, head, linear_ce
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass

import autochunk


@pytest.fixture
def global_state():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.use_deterministic_algorithms(False)


def test_threads_and_deterministic_mode(global_state):
    def fn(table, ids):
        return F.embedding(ids, table).tanh().sum(1).square().mean()

    inputs = torch.randn(4, 64, requires_grad=True), torch.randint(4, (8192, 32))
    fast = autochunk.compile(fn, num_chunks=4, strict=True)
    torch.set_num_threads(max(os.cpu_count(), 2))
    step(fast, inputs)
    torch.set_num_threads(torch.get_num_threads() + 1)
    torch.use_deterministic_algorithms(True)
    assert error_of(fast, fn, inputs) < 1e-2
    assert len({step(fast, inputs)[1].numpy().tobytes() for _ in range(10)}) == 1


def rounding(h, w):
    return ((h @ w.T + 256) - 256).float().abs().sum(-1)


class Watching(CustomGraphPass):
    """Notes an option each time that Inductor compiles the loop's body."""

    def __init__(self):
        self.seen = []

    def __call__(self, graph):
        if graph.find_nodes(op="call_function", target=torch.ops.aten.abs.default):
            self.seen.append(config.emulate_precision_casts)

    def uuid(self):
        return None


@pytest.mark.parametrize("way", ["options", "pass", "config", "overridden"])
def test_inductors_options_reach_loops(way):
    inputs = (torch.randn(512, 16) / 10).bfloat16(), torch.randn(1024, 16).bfloat16()
    options = {} if way == "config" else {"emulate_precision_casts": way != "overridden"}
    watched = options | {"post_grad_custom_pre_pass": (watching := Watching())}
    fast = autochunk.compile(rounding, num_chunks=4, strict=True, options=watched)
    if way == "pass":
        chunking = autochunk.ChunkingPass(num_chunks=4, strict=True)
        fast = torch.compile(rounding, options=watched | {"joint_custom_pre_pass": chunking})
    with config.patch(emulate_precision_casts=way in ("config", "overridden")):
        got, want = fast(*inputs), torch.compile(rounding, options=options)(*inputs)
    assert watching.seen == [way != "overridden"]
    torch.testing.assert_close(got, want, rtol=0.01, atol=8)


def test_cpp_wrapper():
    fast = autochunk.compile(linear_ce, num_chunks=4, strict=True, options={"cpp_wrapper": True})
    assert error_of(fast, linear_ce, [each.detach() for each in head()]) < 1e-5


def test_options_that_are_dynamos():
    asked = []
    options = {"guard_filter_fn": lambda guards: asked.append(1) or [True] * len(guards)}
    assert autochunk.compile(lambda x: x + 1, options=options)(torch.ones(())) == 2
    assert asked and "guard_filter_fn" in options


def test_a_second_derivative_raises_as_under_plain_compile():
    h, w, y = head()
    loss = autochunk.compile(linear_ce, num_chunks=4, strict=True)(h, w, y)
    (gradient,) = torch.autograd.grad(loss, h, create_graph=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(linear_ce(h, w, y), h)[0])
    with pytest.raises(RuntimeError, match="does not currently support double backward"):
        torch.autograd.grad(gradient.square().sum() + w.sum(), w)
