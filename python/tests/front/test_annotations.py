"""New nodes carry the annotations of those that they replace."""

import pytest
import torch
import torch.nn.functional as F
from support import error_of, head, linear_ce

import autochunk


def test_each_loop_has_the_annotation_of_its_own_line():
    def fn(h, w, y):
        with torch.fx.traceback.annotate({"part": "first"}):
            first = F.cross_entropy(h @ w.T, y)
        with torch.fx.traceback.annotate({"part": "second"}):
            second = (h.sin() @ w.T).logsumexp(1).mean()
        return first + second

    found = []

    def look(graph):
        loops = [node for node in graph.nodes if "run_loop" in str(node.target)]
        found.extend(node.meta.get("custom", {}).get("part") for node in loops)

    options = {"joint_custom_post_pass": look}
    assert error_of(autochunk.compile(fn, num_chunks=4, options=options), fn, head()) < 1e-5
    assert set(found) == {"first", "second"}


@pytest.mark.skipif(
    not hasattr(torch.autograd.graph, "region_activation_memory_budget"),
    reason="this PyTorch has no such annotation",
)
def test_an_annotation_that_must_cover_the_whole_forward():
    def fn(h, w, y):
        with torch.autograd.graph.region_activation_memory_budget(0.5):
            return linear_ce(h, w, y)

    assert error_of(autochunk.compile(fn, num_chunks=4, strict=True), linear_ce, head()) < 1e-5
