import os
import subprocess
import sys

from support import ROOT

PROGRAM = """
import sys, torch
fn = lambda x, y: (x @ y.T).amax(1)
x, y = torch.randn(300, 4), torch.randn(500, 4)
fast = torch.compile(fn, backend="autochunk", options={"num_chunks": 4, "strict": True})
torch.testing.assert_close(fast(x, y), fn(x, y))
print(sys.modules["autochunk"].__file__)
"""


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*command, env=None):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    site = tmp_path / "site"
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT)
    run(*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*-py3-none-*.whl"))
    env = os.environ | {"PYTHONPATH": str(site)}
    assert run(site / "bin/autochunk", "--version", env=env).startswith("autochunk ")
    assert run(sys.executable, "-c", PROGRAM, env=env).startswith(str(site))
