"""What a saved minify.py runs. Those that users have kept rely on `main` as it is."""

import json
import re
import subprocess
import sys
from pathlib import Path

from . import _core
from ._core import Json


def _fails_in_pytorch(graph: Json, flags: list[str]) -> bool:
    # These import PyTorch, which the launcher itself does without.
    from ._bridge import _decode
    from ._debug import _verify

    # A graph may lose symbols as it shrinks.
    types = json.dumps(list(_decode.types(graph).values()))
    given = [flag.split("=")[1:] for flag in flags if flag.startswith("--size=")]
    sizes = {name: int(size) for name, size in given if re.search(rf"\b{name}\b", types)}
    flags = [flag for flag in flags if not flag.startswith("--size=")]
    flags += [f"--size={name}={size}" for name, size in sizes.items()]
    answer = _core.chunk(graph, [*flags, "--verify"])
    for check in answer["checks"].values():
        if fault := _verify.find_fault(_verify.with_programs(check, answer), {}, sizes):
            print(fault, file=sys.stderr)
            return True
    return False


def main(launcher: str, flags: list[str], arguments: list[str]) -> int:
    if arguments[:1] == ["--fails-in-pytorch"]:
        return int(not _fails_in_pytorch(json.loads(Path(arguments[1]).read_bytes()), flags))
    folder = Path(launcher).resolve().parent
    minify = [str(_core.binary()), "minify", str(folder / "graph.json"), *arguments]
    own = [*flags, "--fused"]
    if subprocess.run([*minify, *own, "--check"], capture_output=True, check=False).returncode == 1:
        return subprocess.call([*minify, *own, "-o", folder / "repro.fx"])
    print("The core's executor shows no fault. Trying PyTorch, which is slower.", file=sys.stderr)
    check = [sys.executable, str(folder / Path(launcher).name), "--fails-in-pytorch", "{}"]
    return subprocess.call([*minify, "-o", folder / "repro.json", "--", *check])
