"""Files that a release has written still work. The C++ tests read the other samples."""

import json
import pickle
import shutil
import subprocess
import sys

import torch
from support import ROOT, cli, last_report

from autochunk import _core

FROZEN = ROOT / "tests/frozen"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def outline(value, path=""):
    """Where JSON has a value of which type, whatever the position in a list."""
    if isinstance(value, list):
        return {place for item in value for place in outline(item, f"{path}[]")}
    if isinstance(value, dict):
        return {place for key, item in value.items() for place in outline(item, f"{path}.{key}")}
    return {(path, type(value))}


def test_a_report_has_all_that_it_had():
    old = json.loads((FROZEN / "report_v1.json").read_text())
    new = json.loads(cli("explain", FROZEN / "reported.fx", "--num-chunks=4", "--json").stdout)
    assert outline(old) <= outline(new)
    assert (new["format"], new["version"]) == (old["format"], old["version"])
    assert new["regions"][0]["value"] == old["regions"][0]["value"]
    assert new["remarks"][0]["severity"] == old["remarks"][0]["severity"]


def test_a_pickled_module_is_compiled_with_its_options():
    fast, x = pickle.loads((FROZEN / "compiled_v1.pickle").read_bytes()), torch.randn(200, 2)
    with torch.no_grad():
        torch.testing.assert_close(fast(x), fast[2](fast[0](x).tanh()))
    assert last_report().regions[0]["loops"][0]["chunks"] == 4


def test_a_pickled_module_is_deferred_with_its_options():
    fast, x = pickle.loads((FROZEN / "deferred_v1.pickle").read_bytes()), torch.randn(600, 2)
    with torch.no_grad():
        torch.testing.assert_close(fast(x).amax(1), fast.forward(x).amax(1))
    assert last_report().regions[0]["loops"][0]["chunks"] == 4


def test_the_minifiers_script_shows_its_fault_while_that_is_there(plant, monkeypatch):
    monkeypatch.setenv("AUTOCHUNK_BINARY", str(_core.binary()))
    assert run("sh", FROZEN / "minified_v1.sh").returncode == 0
    plant("aten.sin:wrong")
    done = run("sh", FROZEN / "minified_v1.sh")
    assert done.returncode == 1 and "wrong results" in done.stderr, done.stderr


def test_a_repro_folder_is_minified(plant, tmp_path):
    plant("aten.sin:compile_error")
    folder = shutil.copytree(FROZEN / "repro_v1", tmp_path / "repro")
    done = run(sys.executable, folder / "minify.py")
    assert done.returncode == 0 and "compile error" in done.stderr, done.stderr
    assert "aten.sin" in (folder / "repro.fx").read_text()


def test_an_opcheck_repro_fails_its_check():
    (script,) = FROZEN.glob("opcheck_v1/*_static.py")
    done = run(sys.executable, "-B", script)
    assert "OpCheckError: frozen.running_sum.default fails chunking_static: dim 0" in done.stderr


def test_a_search_goes_on_from_its_saved_state(plant, tmp_path, monkeypatch):
    plant("aten.sin:wrong")
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(FROZEN / "bisect_v1.txt", ".autochunk-bisect")
    found, runs = None, 0
    while found is None:
        done = cli("opt", FROZEN / "bisected.fx", "-o", "-", "--num-chunks=4", "--verify")
        answer = cli("bisect", "bad" if done.returncode else "good", "--json")
        assert answer.returncode == 0, answer.stderr
        found, runs = json.loads(answer.stdout), runs + 1
    assert (found["backend"], found["subsystem"], found["number"]) == ("chunking", "regions", 6)
    assert found["runs"] == runs + 6
