import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT

PROGRAM = """
import sys, torch
fn = lambda x, y: (x @ y.T).amax(1)
x, y = torch.randn(300, 4), torch.randn(500, 4)
fast = torch.compile(fn, backend="autochunk", options={"num_chunks": 4, "strict": True})
torch.testing.assert_close(fast(x, y), fn(x, y))
print(sys.modules["autochunk"].__file__)
"""


def run(*command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def packages_in_the_binary(scratch):
    """The owners of each file that the linker reads, and of each header that the compiler read."""
    built = (ROOT / "bazel-bin").resolve()
    root = built.parents[2]
    words = next(built.glob("cli/autochunk-*.params")).read_text().splitlines()
    trace = run("gcc", *words, "-o", scratch / "relinked", "-Wl,--trace", cwd=root)
    files = {line.split("(")[0] for line in trace.splitlines()}
    for word in words:
        if word.endswith(".o"):
            files |= set((root / word).with_suffix(".d").read_text().split())
    paths = {(root / file).resolve() for file in files}
    owners = run("dpkg-query", "--search", *(p for p in paths if p.is_relative_to("/usr")))
    # The kernel's headers give the numbers of its interface, and no code.
    return {line.split(":")[0] for line in owners.splitlines()} - {"linux-libc-dev"}


def assert_has_notices(folder, scratch):
    assert (folder / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    notices = (folder / "THIRD-PARTY-NOTICES.txt").read_text()
    packages = packages_in_the_binary(scratch)
    assert {"libc6-dev", "libabsl-dev", "libeigen3-dev"} <= packages
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright").read_text()
        assert notice in notices, f"add {package} to LINKED in setup.py"
        for cited in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice):
            assert Path(cited).read_text() in notices, cited


def test_an_edit_in_a_subpackage_changes_the_cache_key(tmp_path):
    shutil.copytree(ROOT / "python/autochunk", tmp_path / "autochunk")
    show = (sys.executable, "-c", "import autochunk._pass as p; print(p._fingerprint())")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    before = run(*show, env=env)
    with (tmp_path / "autochunk/_loops/_product.py").open("a") as file:
        file.write("\n")
    assert run(*show, env=env) != before


def test_the_wheel_works_outside_the_checkout_and_has_its_notices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = tmp_path / "site"
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT)
    run(*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*-py3-none-*.whl"))
    env = os.environ | {"PYTHONPATH": str(site)}
    assert run(site / "bin/autochunk", "--version", env=env).startswith("autochunk ")
    assert run(sys.executable, "-c", PROGRAM, env=env).startswith(str(site))
    # Only Debian's packages say whose a file is; elsewhere the wheel says what it lacks.
    (licences,) = site.glob("autochunk-*.dist-info/licenses")
    if Path("/var/lib/dpkg/status").exists():
        assert_has_notices(licences, tmp_path)
    else:
        assert "Do not distribute" in (licences / "THIRD-PARTY-NOTICES.txt").read_text()
