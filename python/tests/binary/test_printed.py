"""Graphs as this PyTorch prints them, and the reports on them."""

import html.parser
import json
import os
import pty
import re
import subprocess
import sys

import pytest
import torch
from measure import worst_error
from support import ROOT, cli, run_text

from autochunk import _core

BINARY = _core.binary()
PROGRAM = """
import torch, torch.nn.functional as F
from torch._inductor.graph import GraphLowering

def step(x, w, y):
    x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    x = F.scaled_dot_product_attention(x[None], x[None], x[None])[0]
    x = x * torch.tensor([2.0, 3.0]).sum()
    return F.cross_entropy((x @ w).flatten(0, 1), y.flatten())

GraphLowering.compile_to_module = lambda self: exit()
x, w, y = torch.randn(2, 30, 8), torch.randn(8, 500), torch.randint(500, (2, 30))
torch.compile(step, dynamic=True)(x, w, y)
"""
EXAMPLE = ROOT / "examples/linear_cross_entropy.fx"


@pytest.fixture(scope="module")
def debug(tmp_path_factory):
    """A directory with all that PyTorch can be made to write about one compilation."""
    directory = tmp_path_factory.mktemp("debug")
    (directory / "program.py").write_text(PROGRAM)
    settings = {
        "TORCH_LOGS": "graph_code,aot_graphs,post_grad_graphs,trace_source",
        "TORCH_TRACE": "trace",
        "TORCH_COMPILE_DEBUG": "1",
        "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1",
    }
    with open(directory / "log", "w") as log:
        command = [sys.executable, "program.py"]
        subprocess.run(command, cwd=directory, env=os.environ | settings, stderr=log, check=True)
    return directory


def listed(path):
    return re.findall(r"(?m)^ +(\d+)  line \d+: (.*) \(", cli("explain", path).stderr)


def test_every_graph_in_a_log_or_a_trace_round_trips(debug, tmp_path):
    for path, title in [
        (debug / "log", "Forward graph 0"),
        (*debug.glob("trace/*"), "fx_graph_runnable"),
    ]:
        assert title in dict(listed(path)).values()
        for number, _ in listed(path):
            first = cli("opt", path, "--graph", number, "-o", tmp_path / "g.json", "--num-chunks=1")
            assert first.returncode == 0, first.stderr
            text = cli("opt", tmp_path / "g.json", "-o", "-", "--num-chunks=1").stdout
            assert text and cli("opt", "-", "-o", "-", "--num-chunks=1", stdin=text).stdout == text


def test_a_repro_script_is_chunked_like_the_annotated_graph_and_runs(debug):
    (runnable,), (readable,) = (
        debug.rglob(f"fx_graph_{kind}.py") for kind in ("runnable", "readable")
    )
    script = runnable.read_text()
    if "<lambda>()" in script:
        pytest.skip("this PyTorch leaves the branches of a cond out of the script")
    sizes = [f"--size={s}={n}" for s, n in re.findall(r"(?m)^(s\d+) = (\d+)$", script)]
    reports = [
        json.loads(cli("explain", *arguments, "--json", "--num-chunks=4").stdout)
        for arguments in [(runnable,), (readable, *sizes)]
    ]
    assert sizes and reports[0]["regions"][0]["loops"] == reports[1]["regions"][0]["loops"]

    x, w, y = torch.randn(2, 30, 8), torch.randn(8, 500), torch.randint(500, (2, 30))
    text = cli("opt", runnable, "-o", "-", "--num-chunks=4", "--unroll").stdout
    scope = {}
    exec(PROGRAM.split("GraphLowering.")[0], scope)
    tensors = iter((x, w, y))
    arguments = re.findall(r"reader\.(?:tensor|symint\((\d+))", script)
    inputs = [int(size) if size else next(tensors) for size in arguments]
    assert worst_error(run_text(text, inputs), [scope["step"](x, w, y)]) <= 1e-5


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_source_as_text_and_needs_no_other_file(tmp_path):
    source = """</style><script>a = "x" & 'y'</script><img src=b onerror=c>"""
    graph = tmp_path / "<b>.fx"
    graph.write_text(
        re.sub(r"File: .*", f'File: "><i>.py:1 in f, code: {source}', EXAMPLE.read_text())
    )
    assert cli("explain", graph, "--report", tmp_path / "r.html").returncode == 0
    page = Page(tmp_path / "r.html")
    assert page.tags.count("svg") == 3 and not {"script", "img", "i", "link"} & {*page.tags}
    assert not {"src", "href", "onerror"} & page.attributes
    assert all(word in page.text for word in (source, "<b>.fx", "forward", "backward", "Chunked"))


def test_the_terminal_gets_80_columns_and_colour_only_if_it_is_one(tmp_path):
    graph = tmp_path / "g.fx"
    place = f"File: /{'deep/' * 30}{'x' * 90}.py:1 in f, code: \x1b]0;{'y' * 200}"
    graph.write_text(re.sub(r"File: .*", place, EXAMPLE.read_text()))
    plain = cli("explain", graph).stdout
    assert "\x1b" not in plain and max(map(len, plain.splitlines())) <= 80 and "| backward" in plain

    def on_terminal(**settings):
        ours, theirs = pty.openpty()
        subprocess.run(
            [BINARY, "opt", graph, "-o", tmp_path / "o.fx"], stdout=theirs, env=settings, check=True
        )
        shown = os.read(ours, 1 << 16).decode()
        os.close(ours)
        os.close(theirs)
        return shown

    assert "\x1b[32mchunked" in on_terminal() and "\x1b" not in on_terminal(NO_COLOR="1")
