"""What has been released of the package and the binary. Add to this, but change nothing."""

import dataclasses
import inspect
import json
import pkgutil
import re
from inspect import Parameter

import pytest
import tomllib
import torch
from support import ROOT, cli

import autochunk

GRAPH = ROOT / "tests/frozen/reported.fx"


class Signatures:
    def compile(
        model=None,
        *,
        memory_budget=None,
        num_chunks=None,
        accumulate=None,
        drop=(),
        drop_in_eval=True,
        strict=False,
        verify=False,
        repro_dir=None,
        **torch_arguments,
    ): ...
    def explain(
        model, /, *args, memory_budget=None, num_chunks=None, accumulate=None, drop=(), **kwargs
    ): ...
    def ChunkingPass(
        *,
        memory_budget=None,
        num_chunks=None,
        accumulate=None,
        strict=False,
        verify=False,
        repro_dir=None,
    ): ...
    def defer(
        model=None,
        *,
        memory_budget=None,
        num_chunks=None,
        accumulate=None,
        strict=False,
        verify=False,
        repro_dir=None,
    ): ...
    def undefer(model): ...
    def materialize(tensor): ...
    def reports(): ...
    def bisect(test): ...
    def register_rule(op, axes, *, linear=()): ...
    def opcheck(op, args, kwargs=None, *, checks=None, raise_exception=True, repro_dir=None): ...
    def generate_opcheck_tests(
        suite, namespaces, *, failures=None, checks=None, repro_dir=None
    ): ...
    def Finding(verdict, backend, subsystem, number, where, runs, summary): ...


def backend(module, inputs, *, mode=None, options=None): ...


FUNCTIONS = [name for name in vars(Signatures) if not name.startswith("_")]
BASES = {
    "ChunkingError": RuntimeError,
    "ChunkingWarning": UserWarning,
    "OpCheckError": AssertionError,
}
CHECKS = """schema fake_tensor chunking_static chunking_dynamic linearity autograd_registration
    gradient compiled_static compiled_dynamic chunking compiled"""

# "=" marks a flag that takes a value. Saved repros pass --rule.
PLANNING = """--memory-budget= --num-chunks= --drop-output= --size= --strict --unroll
    --accumulate= --fused --rules= --rule="""
CHECKING = "--devices= --rules= --rule= --import= --failures= --fail-fast --count= --seed="
COMMANDS = {
    "opt": f"-o= --output= --report= --verify --seed= --graph= {PLANNING}",
    "explain": f"--json --report= --graph= {PLANNING}",
    "run": "--json --seed= --size= --graph= --inputs=",
    "verify": "--seed= --size= --graph= --inputs=",
    "bisect": "--json --force",
    "minify": f"-o= --output= --check --graph= --seed= --timeout= --no-isolate {PLANNING}",
    "opcheck": f"--checks= --repro= {CHECKING}",
    "spec": f"--invalid --out {CHECKING}",
}

# "#" marks a subsystem whose uses are counted.
BACKENDS = {
    "eager": "",
    "aot_eager": "",
    "inductor": "",
    "off": "",
    "translation": "copies#",
    "canonicalize": "cse move_slices respell rewrites# transposes",
    "chunking": "accumulators aligned_chunks candidates# regions# scale_by",
    "tidying": "hoisting inline_constants single_rounding unroll",
    "compiled_loops": "buffer_reuse direct_products padding segments#",
}
REMARKS = """returned graph-break no-rule collective needed-whole needs-whole-axis conflicting-cuts
    too-many-stages mutation unknown-size unknown-type not-aten not-worth-it nothing-large
    budget-not-met failed"""


def assert_takes_the_calls_of(function, released):
    now = dict(inspect.signature(function).parameters)
    for position, old in enumerate(inspect.signature(released).parameters.values()):
        if old.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            assert old.kind in {new.kind for new in now.values()}, old
            continue
        new = now[old.name]
        assert new.kind in (old.kind, Parameter.POSITIONAL_OR_KEYWORD), old
        assert old.kind == Parameter.KEYWORD_ONLY or list(now).index(old.name) == position, old
        assert old.default in (Parameter.empty, new.default), old
    # A call with only what was required before is still complete.
    required = [p for p in inspect.signature(released).parameters.values() if p.default is p.empty]
    inspect.signature(function).bind(*(p for p in required if p.kind < Parameter.VAR_POSITIONAL))


def test_names():
    assert {*FUNCTIONS, *BASES, "Report"} <= {*autochunk.__all__}
    assert all(issubclass(getattr(autochunk, name), base) for name, base in BASES.items())
    assert isinstance(autochunk.__version__, str)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature(name):
    assert_takes_the_calls_of(getattr(autochunk, name), vars(Signatures)[name])


def test_fields():
    for kind, released in [
        (autochunk.Report, ["peak_before", "peak_after", "regions", "remarks", "curve"]),
        (autochunk.Finding, list(inspect.signature(Signatures.Finding).parameters)),
    ]:
        assert [field.name for field in dataclasses.fields(kind)][: len(released)] == released


def test_names_of_checks():
    # It looks at them before it does at the op.
    for checks, cause in [(CHECKS.split(), "no op"), (["unheard_of"], "no check")]:
        with pytest.raises((TypeError, ValueError)) as caught:
            autochunk.opcheck(None, (), checks=checks)
        assert ("no check" in str(caught.value)) == (cause == "no check")


def test_entry_points():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    named = project["entry-points"]["torch_dynamo_backends"]["autochunk"]
    assert_takes_the_calls_of(pkgutil.resolve_name(named), backend)
    assert callable(pkgutil.resolve_name(project["scripts"]["autochunk"]))


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(command):
    assert f"autochunk {command} " in cli("--help").stdout
    assert cli(command, "--help").returncode == 0
    # Misusing a flag shows what it is, and runs nothing.
    for flag in COMMANDS[command].split():
        word, answer = (flag[:-1], "needs a") if "=" in flag else (f"{flag}=1", "takes no")
        assert f"{flag.rstrip('=')} {answer} value" in cli(command, word).stderr


def test_values_of_flags():
    for budget in ("2GiB", "2 GB", "512m", "50%", "1000000"):
        assert cli("explain", GRAPH, "--memory-budget", budget).returncode == 0
    for accumulate in ("float32", "native"):
        assert cli("explain", GRAPH, "--accumulate", accumulate).returncode == 0
    checks = "schema fake_tensor chunking_static chunking_dynamic linearity"
    done = cli("opcheck", "neg", "--count=1", "--devices=eigen", "--checks", *checks.split())
    assert done.returncode == 0, done.stderr


def test_exit_codes(plant):
    assert cli("explain", GRAPH).returncode == 0
    assert cli("opt", GRAPH, "-o", "-", "--strict", "--memory-budget=1").returncode == 1
    assert cli("explain", "-", stdin="no graph").returncode == 2
    assert cli("explain").returncode == 2
    plant("aten.exp:compile_error")  # By AUTOCHUNK_BINARY.
    assert cli("explain", GRAPH, "--num-chunks=4").returncode == 3


def test_keys_of_json_answers():
    run = json.loads(cli("run", ROOT / "tests/frozen/bisected.fx", "--json").stdout)
    assert {"peak_bytes", "seconds"} <= run.keys()
    found = json.loads(cli("bisect", "run", "--json", "--", "true").stdout)
    assert inspect.signature(Signatures.Finding).parameters.keys() <= found.keys()
    assert found["verdict"] == "never-fails"


def test_codes_of_remarks():
    sources = [
        *ROOT.glob("chunker/**/*.cc"),
        *ROOT.glob("propagate/*.cc"),
        *ROOT.glob("python/autochunk/**/*.py"),
    ]
    text = "".join(path.read_text() for path in sources if not path.stem.endswith("_test"))
    assert [code for code in REMARKS.split() if f'"{code}"' not in text] == []


@pytest.mark.parametrize("name", BACKENDS)
def test_the_bisectors_names_and_variables(name, monkeypatch):
    listed = re.findall(rf"(?m)^{name}, (\w+)( \(counted\))?:", cli("bisect", "list").stdout)
    assert {*BACKENDS[name].split()} <= {each + "#" * bool(counted) for each, counted in listed}
    monkeypatch.setenv("AUTOCHUNK_BISECT_BACKEND", name)
    done = cli("explain", GRAPH)
    assert done.returncode == 0 and "bisecting" in done.stderr
    for subsystem in re.findall(r"(\w+)#", BACKENDS[name]):
        monkeypatch.setenv("AUTOCHUNK_BISECT_SUBSYSTEM", subsystem)
        monkeypatch.setenv("AUTOCHUNK_BISECT_MAX", "3")
        assert f"{subsystem} off after the first 3" in cli("explain", GRAPH).stderr


def test_the_variable_that_names_a_python(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\ntouch "$0.ran"\n')
    python.chmod(0o755)
    monkeypatch.setenv("AUTOCHUNK_PYTHON", str(python))
    cli("spec", "neg", "--count=1", "--devices=torch-cpu")
    assert python.with_suffix(".ran").exists()


def test_the_variable_that_names_a_folder_for_repros(plant, tmp_path, monkeypatch):
    plant("aten.sin:compile_error")
    monkeypatch.setenv("AUTOCHUNK_REPRO_DIR", str(tmp_path))
    fast = autochunk.compile(lambda x, w: (x @ w).sin().sum(1), num_chunks=4, strict=True)
    with pytest.raises(autochunk.ChunkingError):
        fast(torch.randn(24, 2), torch.randn(2, 40))
    assert list(tmp_path.glob("*/minify.py"))
