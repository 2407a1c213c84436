"""torch.export archives: PyTorch writes them, and judges what comes back."""

import json
import resource
import shutil
import signal
import subprocess
import zipfile

import pytest
import torch
import torch.nn.functional as F
import transformers
from exported import Function, chunked, exported, peak_and_results
from measure import worst_error
from safetensors.torch import save_file
from support import ROOT, cli
from torch.export import Dim

from autochunk import _core

BINARY = _core.binary()
SAMPLE = ROOT / "tests/printed/export.pt2"
INPUTS = ROOT / "tests/printed/inputs.safetensors"
ROWS, COLUMNS = 48, 200


def no_grad(z, y):
    with torch.no_grad():
        return z.softmax(-1).amax(-1)


# Each takes large logits, or the small factors of them, and labels.
OF_LOGITS = {
    "cross_entropy_loss": lambda z, y: (
        F.cross_entropy(z, y),
        F.cross_entropy(z, y, torch.arange(COLUMNS) / 9, reduction="none", label_smoothing=0.2),
        F.cross_entropy(z, y, torch.arange(COLUMNS) / 9, label_smoothing=0.2),
        F.cross_entropy(z, z.softmax(1), torch.arange(COLUMNS) / 9, label_smoothing=0.1),
        F.cross_entropy(z.view(4, -1, COLUMNS).mT, y.view(4, -1), reduction="sum"),
    ),
    "nll_loss_nd": lambda z, y: F.nll_loss(z.log_softmax(1, torch.float64), y),
    "kl_div": lambda z, y: (
        F.kl_div(z, z.relu(), reduction="sum"),
        F.kl_div(z, z.tanh(), reduction="batchmean", log_target=True),
    ),
    "binary_cross_entropy_with_logits": lambda z, y: F.binary_cross_entropy_with_logits(
        z, z.sigmoid(), y[:, None].abs() / 9, pos_weight=torch.arange(COLUMNS) / 50
    ),
    "mse_loss": lambda z, y: F.mse_loss(z, z.tanh()) + F.l1_loss(z, z.sin(), reduction="sum"),
    "layer_norm": lambda z, y: F.layer_norm(z, (COLUMNS,), torch.arange(COLUMNS) / 9).amax(1),
    "rms_norm": lambda z, y: F.rms_norm(z, (COLUMNS,)).amax(1),
    "linalg_vector_norm": lambda z, y: [z.norm(p, dim=1) for p in (0, 1, 2, 3, torch.inf)],
    "cosine_similarity": lambda z, y: F.cosine_similarity(z, z.exp()),
    "pairwise_distance": lambda z, y: F.pairwise_distance(z, z.cos()),
    "std": lambda z, y: (z.std(1), z.std(1, correction=0)),
    "log_sigmoid": lambda z, y: F.logsigmoid(z).sum(1) + F.glu(z).sum(1),
    "tril": lambda z, y: z.tril(3).sum(1) + z.triu(-2).amax(1),
    "eye": lambda z, y: (z * torch.eye(ROWS, COLUMNS)).sum(1),
    "one_hot": lambda z, y: (z * F.one_hot(y.clamp_min(0), COLUMNS)).sum(1),
    "unflatten": lambda z, y: z.unflatten(1, (4, -1)).movedim(1, 2).flatten(1).cumsum(1).sum(1),
    "narrow": lambda z, y: z.T.swapaxes(0, 1).narrow(1, -90, 80).contiguous().amax(1),
    "stack": lambda z, y: torch.stack(z.chunk(2, 1), 1).diff().amax((1, 2)),
    "pad": lambda z, y: F.pad(z.exp(), (1, 2), value=3).amax(1),
    "repeat_interleave": lambda z, y: z.repeat_interleave(2, 1).cumsum(1).sum(1),
    "to": lambda z, y: F.dropout(z.double(), training=False).type_as(z).to(y).sum(1),
    "masked_fill_": lambda z, y: z.masked_fill_(z > 1, -torch.inf).div_(2).exp_().pow_(2).sum(1),
    "wrap_with_set_grad_enabled": no_grad,
}
OF_FACTORS = {
    "linear": lambda x, w: F.linear(x.view(4, 12, 2), w, w[:, 0]).amax(-1),
    "matmul": lambda x, w: (x.view(2, 1, 24, 2) @ w.view(2, 100, 2).mT).exp() @ w[:100, 0],
    "outer": lambda x, w: torch.outer(x[:, 0], w[:, 1]).sin().sum(1),
    "einsum": lambda x, w: torch.einsum(
        "...jb,jd", torch.einsum("ibd,bjd->ijb", x.view(24, 2, 2), w.expand(2, -1, -1)).exp(), w
    ),
    "cdist": lambda x, w: torch.cdist(x, w).exp().sum(1),
    "_cdist_forward": lambda x, w: torch.cdist(x, w, p=1).amin(1),
}


def factors():
    labels = torch.randint(COLUMNS, (ROWS,)).masked_fill(torch.arange(ROWS) % 5 == 0, -100)
    return torch.randn(ROWS, 2), torch.randn(COLUMNS, 2), labels


def calls(program):
    return [n for n in program.graph.nodes if n.op == "call_function"]


def op_names(program):
    return [node.target.__name__.split(".")[0] for node in calls(program)]


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def model_json(path):
    return json.loads(next(v for k, v in entries(path).items() if k.endswith("/model.json")))


def rezipped(path, edit, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in entries(SAMPLE).items():
            archive.writestr(name, edit(name, content))
    return path


def check(path, inputs, *flags):
    """Returns the chunked program, which must compute what the original does."""
    result = chunked(path, *flags)
    before, want = peak_and_results(torch.export.load(path).module(), inputs)
    after, got = peak_and_results(result.module(), inputs)
    assert worst_error(got, want) <= 1e-5 and after < before
    # PyTorch silently drops an optional argument whose name it does not know.
    for node in model_json(path.with_suffix(".chunked.pt2"))["graph_module"]["graph"]["nodes"]:
        if node["target"].startswith("torch.ops.aten."):
            op, overload = node["target"].split(".")[3:]
            names = [
                a.name for a in getattr(getattr(torch.ops.aten, op), overload)._schema.arguments
            ]
            given = [a["name"] for a in node["inputs"] if a["kind"] == 1]
            assert given == names[: len(given)] and {a["name"] for a in node["inputs"]} <= {*names}
        assert "prims" not in node["target"]
    return result


@pytest.mark.parametrize("op", [*OF_LOGITS, *OF_FACTORS])
def test_a_composite_op_is_chunked(op, tmp_path):
    def fn(x, w, y):
        return OF_LOGITS[op](x @ w.T, y) if op in OF_LOGITS else OF_FACTORS[op](x, w)

    inputs = factors()
    path = exported(Function(fn), inputs, tmp_path / "m.pt2")
    names = op_names(check(path, inputs, "--num-chunks=4", "--verify"))
    assert names.count(op) == (4 if op == "_cdist_forward" else 0)


def test_a_write_that_something_can_see_stays_a_write(tmp_path):
    def fn(x, w, y):
        z = x @ w.T
        row = z[0]
        return z.mul_(2).amax(1), row.sum(), x.add_(1).sum(), (x @ w.T).exp().sin().sum(1)

    path = exported(Function(fn), factors(), tmp_path / "m.pt2")
    result = chunked(path, "--num-chunks=4")
    assert {"mul_", "add_"} <= {*op_names(result)}
    inputs = factors()
    assert worst_error(result.module()(*[t.clone() for t in inputs]), fn(*inputs)) <= 1e-5


def test_a_transformer_keeps_its_layers_its_weights_and_its_extra_files(tmp_path):
    config = transformers.LlamaConfig(
        vocab_size=2000, hidden_size=16, intermediate_size=32, num_hidden_layers=1,
        num_attention_heads=2, num_key_value_heads=1, tie_word_embeddings=True,
    )  # fmt: skip
    model = Function(lambda ids: tuple(model.lm(ids, labels=ids, use_cache=False).values()))
    model.lm = transformers.LlamaForCausalLM(config).eval()
    ids = torch.randint(2000, (2, 40))
    program = torch.export.export(model, (ids,), dynamic_shapes=(({1: Dim.AUTO},),))
    path, out = tmp_path / "m.pt2", tmp_path / "out.pt2"
    torch.export.save(program, path, extra_files={"note": "kept"})
    assert "pass --drop-output" in cli("opt", path, "-o", out).stdout
    assert entries(out) == entries(path)

    assert cli("opt", path, "-o", out, "--drop-output=1", "--num-chunks=4").returncode == 0
    old, new = entries(path), entries(out)
    assert list(old) == list(new) and [k for k in old if old[k] != new[k]] == [
        "m/models/model.json"
    ]
    result = torch.export.load(out)
    assert op_names(result).count("linear") == op_names(program).count("linear") - 1
    for length in (3, 57):
        ids = torch.randint(2000, (2, length))
        loss, logits = result.module()(ids)
        assert logits is None and torch.allclose(loss, model(ids)[0])

    # The executor runs all of it, and agrees with PyTorch's own decompositions.
    torch.export.save(program.run_decompositions(), out)
    done = cli("verify", path, out)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_tiny_example_an_output_by_its_key_and_the_memory_of_a_masks_conversion(tmp_path):
    def fn(x, w):
        at = torch.arange(x.shape[2])
        seen = F.scaled_dot_product_attention(x, x, x, at[:, None] >= at)
        return {"rows": (x, seen), "logits": (z := seen @ w.T), "loss": z.logsumexp(-1).mean()}

    path, w = tmp_path / "m.pt2", torch.randn(300, 8)
    shapes = (({2: Dim("length")}, None),)
    program = torch.export.export(Function(fn), (torch.randn(1, 1, 4, 8), w), dynamic_shapes=shapes)
    torch.export.save(program, path)

    def explained(*flags):
        return json.loads(cli("explain", path, "--json", *flags).stdout)

    first = explained()["remarks"][0]
    assert first["code"] == "example-size"
    size = first["help"].split()[-1].replace("N", "2000")
    helps = [remark["help"] for remark in explained("--size", size)["remarks"]]
    assert "if nothing needs it, pass --drop-output logits" in helps
    flags = ("--size", size, "--drop-output=logits")
    peak, results = peak_and_results(
        chunked(path, *flags).module(), (torch.randn(1, 1, 2000, 8), w)
    )
    assert results[2] is None
    assert explained(*flags)["peak_after"] == pytest.approx(peak, rel=0.15)


def test_the_layers_of_a_convolutional_network_are_chunked_and_run(tmp_path):
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(1, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(inplace=True),
        nn.GroupNorm(4, 64), nn.MaxPool2d(3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
    )  # fmt: skip
    inputs = (torch.randn(8, 1, 12, 12),)
    model(*inputs)
    path = exported(model.eval(), inputs, tmp_path / "m.pt2")
    check(path, inputs, "--num-chunks=4")
    assert cli("verify", path, path.with_suffix(".chunked.pt2")).returncode == 0


def test_two_stages_stay_apart_under_inductor(tmp_path):
    def fn(x, w):
        z = x @ w.T
        return (z - z.mean()).exp().sum(1), z.gather(1, torch.zeros(256, 1, dtype=torch.int64))

    inputs = torch.randn(256, 2), torch.randn(4000, 2)
    result = chunked(exported(Function(fn), inputs, tmp_path / "m.pt2"), "--num-chunks=4")
    assert op_names(result).count("mm") == 8
    peak, got = peak_and_results(torch.compile(result.module()), inputs)
    assert worst_error(got, fn(*inputs)) <= 1e-5 and peak < 256 * 4000 * 4 / 3


def test_run_and_verify_use_the_weights_and_the_given_inputs(tmp_path):
    out = shutil.copy(SAMPLE, tmp_path / "m.pt2")
    assert cli("opt", out, "-o", out, "--num-chunks=2").returncode == 0
    assert entries(out) != entries(SAMPLE)
    assert cli("verify", SAMPLE, out, "--inputs", INPUTS).returncode == 0
    zeroed = rezipped(out, lambda name, c: bytes(len(c)) if name.endswith("weight_1") else c)
    assert cli("verify", SAMPLE, zeroed).returncode == 1

    def run(**tensors):
        save_file(tensors, tmp_path / "inputs")
        return cli("run", SAMPLE, "--json", "--inputs", tmp_path / "inputs")

    x, y = torch.randn(2, 50, 4), torch.zeros(2, 50, dtype=torch.int64)
    assert json.loads(run(x=x, y=y).stdout)["peak_bytes"] > 2 * 50 * 300 * 4
    assert "out of" in run(x=x, y=y + 300).stderr
    assert "random values are used for y" in run(**{"0": x}).stderr
    assert "has no input `z`; it takes x, y" in run(z=x).stderr
    assert "`x` is f64[2, 50, 4], and the graph takes f32" in run(x=x.double()).stderr


def test_sizes_and_offsets_in_zip64_fields(tmp_path, monkeypatch):
    """As beyond 4 GiB."""
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    path = rezipped(tmp_path / "m.pt2", lambda name, content: content)
    assert cli("opt", path, "-o", path, "--num-chunks=1").returncode == 0
    assert entries(path) == entries(SAMPLE)


def test_a_compressed_archive_through_a_pipe(tmp_path):
    path = rezipped(tmp_path / "m.pt2", lambda name, content: content, zipfile.ZIP_DEFLATED)
    out = tmp_path / "out.pt2"
    command = [BINARY, "opt", "-", "-o", out, "--num-chunks=2"]
    subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
    assert "as_strided" in op_names(torch.export.load(out))
    assert cli("verify", SAMPLE, out).returncode == 0


@pytest.mark.parametrize(
    ("old", "new", "status", "cause"),
    [
        (b'"major": 8', b'"major": 9', 2, "schema version is 9.20; this autochunk knows 8.20"),
        (b'"minor": 20', b'"minor": 21', 0, "warning: the export schema version is 8.21"),
        (b'"as_ints"', b'"as_novel"', 2, "unknown kind `as_novel`"),
        (b'"nodes": [', b'"nodes": ' + b"[" * 500, 2, "nest more than 400 deep"),
        (b'"opset_version"', b" " * 2**25 + b'"opset_version"', 2, "limit of 200 times"),
    ],
    ids=["major", "minor", "kind", "nesting", "expansion"],
)
def test_an_archive_that_we_do_not_know_is_named(old, new, status, cause, tmp_path):
    path = rezipped(tmp_path / "m.pt2", lambda _, c: c.replace(old, new), zipfile.ZIP_DEFLATED)
    done = cli("explain", path)
    assert done.returncode == status and cause in done.stderr


def test_other_files_are_refused_with_the_reason(tmp_path):
    path = tmp_path / "m.pt2"
    torch.save({"w": torch.ones(1)}, path)
    assert "from torch.save" in cli("explain", path).stderr
    path.write_bytes(SAMPLE.read_bytes()[:9000])
    assert "cut short" in cli("explain", path).stderr
    path.write_bytes(SAMPLE.read_bytes().replace(b"aten.abs", b"aten.neg"))
    assert "model.json is damaged" in cli("explain", path).stderr
    with open(path, "wb") as file:
        file.write(b"# a log\n" * 100)
        file.truncate(3 * 2**30)
    assert "larger than the limit of 2.0 GiB" in cli("explain", path).stderr
    assert "only a graph from a .pt2" in cli("opt", SAMPLE.with_suffix(".txt"), "-o", path).stderr


@pytest.mark.parametrize("name", ["out.pt2", "out.fx"])
@pytest.mark.parametrize("action", [signal.SIG_IGN, signal.SIG_DFL], ids=["fails", "is_killed"])
def test_a_write_that_does_not_finish_leaves_the_old_file(name, action, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    out = tmp_path / name
    out.write_text("old")
    command = [BINARY, "opt", SAMPLE, "-o", out]
    done = subprocess.run(command, capture_output=True, preexec_fn=limit_file_size, check=False)
    assert done.returncode == (2 if action == signal.SIG_IGN else -signal.SIGXFSZ)
    assert action == signal.SIG_DFL or b"cannot write: File too large" in done.stderr
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]
