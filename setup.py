"""Builds the static binary into the wheel. The rest of the packaging is in pyproject.toml."""

import platform
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


class BuildWithCore(build_py):
    def run(self) -> None:
        super().run()
        subprocess.run([ROOT / "dev", "build"], check=True)
        package = ROOT / "python" if self.editable_mode else Path(self.build_lib)
        target = package / "autochunk" / "_bin" / "autochunk"
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(ROOT / "bazel-bin" / "cli" / "autochunk", target)
        target.chmod(0o755)


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The binary needs no shared library, so any Linux on this architecture will do.
        return "py3", "none", f"manylinux_2_17_{platform.machine()}"


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    distclass=BinaryDistribution,
    cmdclass={"build_py": BuildWithCore, "bdist_wheel": AnyPythonWheel},
)
