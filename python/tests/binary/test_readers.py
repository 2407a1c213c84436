"""Unusual numbers and text in files, with PyTorch and Python as the judges of what comes back."""

import contextlib
import json
import zipfile

import pytest
import torch
from exported import Function
from support import cli, run_text
from torch.export import Dim

ROWS = {"dynamic_shapes": (({0: Dim("rows", min=16)}, None),)}


def saved(tmp_path, fn, **export):
    args = torch.randn(96, 4), torch.randn(80, 4)
    torch.export.save(torch.export.export(Function(fn), args, **export), tmp_path / "a.pt2")
    return tmp_path / "a.pt2", args


def edited(path, old, new):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    (program,) = (name for name in entries if name.endswith("models/model.json"))
    assert old.encode() in entries[program]
    entries[program] = entries[program].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path.with_name("edited.pt2"), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path.with_name("edited.pt2")


def test_integers_beyond_int64_keep_their_value(tmp_path):
    def fn(x, w):
        z = x @ w.repeat(8, 1).T
        return (
            z.softmax(-1).amax(-1) / 2**63 * 1e19,
            ((x.cos() @ w.T).sin() * (2**64 - 1)).amax(1),
            (x.sin() @ w.T).masked_fill(w[:, 0] > 9, 2**63).amax(1),
            (x * 2**62 * 4).clamp(max=2**63),
            torch.add(x, x, alpha=2**63) + torch.full_like(x, 2**63),
            x * -(2**63),
        )

    archive, args = saved(tmp_path, fn)
    done = cli("opt", archive, "-o", tmp_path / "b.pt2", "--num-chunks=8")
    assert done.returncode == 0 and "chunked `" in done.stdout, done.stderr
    torch.testing.assert_close(torch.export.load(tmp_path / "b.pt2").module()(*args), fn(*args))
    text = cli("opt", archive, "-o", "-", "--num-chunks=8", "--unroll").stdout
    torch.testing.assert_close(run_text(text, args), list(fn(*args)))


def test_an_archive_with_a_size_out_of_range_is_refused(tmp_path):
    archive, _ = saved(tmp_path, lambda x, w: (x @ w.T).amax(1))
    for size in (2**63, 2**64 - 1, 2**64 + 96, -(2**63) - 1):
        done = cli("explain", edited(archive, '"as_int": 96', f'"as_int": {size}'))
        assert done.returncode == 2 and f"{size} does not fit in 64 bits" in done.stderr


def test_pytorchs_expressions_are_read_and_other_code_is_not(tmp_path):
    def fn(x, w):
        n, count = x.shape[0], (w > 0).sum().item()
        torch._check(count >= 0)
        scale = n**0.5 / (n % 7 + 1) + torch.sym_max(n // 3, count) + torch.sym_int(n * 0.3)
        return (x @ w.T).amax(1) * scale * torch.sym_ite((n > 20) & (count != 3), n, n + 2)

    archive, _ = saved(tmp_path, fn, **ROWS)
    done = cli("opt", archive, "-o", tmp_path / "b.pt2", "--num-chunks=4")
    assert done.returncode == 0, done.stderr
    for code in ("print(1) or Symbol(", "Symbol('a').is_real, Symbol(", "S('print(1)') + Symbol("):
        done = cli("explain", edited(archive, '"Symbol(', f'"{code}'))
        assert done.returncode == 2 and "is not a SymPy expression" in done.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"args": [{"node": "x"}, {"expr": "print(123)"}]},
        {"args": [{"node": "x"}, [{"expr": "torch.Size([print(123)])"}]]},
        {"kwargs": {"other": "', print(123), '\\"}},
        {"type": {"opaque": "' = print(123); z: '\"\n"}},
        {"type": {"dtype": "f32", "shape": ["print(123)"]}},
        {"location": {"file": "a\rprint(123)", "line": 1, "code": "\\\nprint(123)\x0c"}},
    ],
)
def test_running_the_output_runs_no_text_of_the_input(change, capsys):
    call = {"op": "call_function", "target": "torch.neg", "args": [{"node": "x"}]}
    nodes = [
        {"name": "x", "op": "placeholder", "type": {"dtype": "f32", "shape": [4]}},
        {"name": "y", **call, **change},
        {"name": "output", "op": "output", "args": [{"tuple": [{"node": "y"}]}]},
    ]
    graph = json.dumps({"format": "autochunk.graph", "version": 1, "nodes": nodes})
    done = cli("opt", "-", "-o", "-", stdin=graph)
    assert done.returncode == 0 and "print(123)" in done.stdout, done.stderr
    with contextlib.suppress(NameError, TypeError):
        run_text(done.stdout, [torch.ones(4)])
    assert capsys.readouterr().out == ""
