#!/usr/bin/env python3
"""Exports workloads, passes them through `autochunk opt`, and measures them in PyTorch.

exported.py [--only NAME,NAME] [--engines eager,inductor,aoti] [-- FLAGS OF OPT]

Each line has the worst relative error and the peak in MiB, beside that of the original in eager.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
import zoo
from case import SIZES, WORKLOADS
from measure import MIB, peak_bytes, worst_error
from torch.utils import _pytree

from autochunk import _core


class Function(torch.nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *inputs):
        return self.fn(*inputs)


def exported(module, inputs, path):
    torch.export.save(torch.export.export(module, inputs), path)
    return path


def chunked(path, *flags):
    out = path.with_suffix(".chunked.pt2")
    command = [_core.binary(), "opt", path, "-o", out, *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return torch.export.load(out)


@torch.no_grad()
def peak_and_results(run, inputs):
    results = _pytree.tree_leaves(run(*inputs))
    return peak_bytes(lambda: run(*inputs), "cpu"), results


def runner(engine, program, directory):
    if engine == "aoti":
        package = str(directory / "compiled.pt2")
        with torch.no_grad():
            torch._inductor.aoti_compile_and_package(program, package_path=package)
        return torch._inductor.aoti_load_package(package)
    return torch.compile(program.module()) if engine == "inductor" else program.module()


def two_stages(s):
    """The second loop needs a sum over all chunks of the first."""

    def fn(x, y):
        kernel = (x @ y.T / s.hidden).exp()
        return (kernel / kernel.sum()).log().mul(kernel).sum(1)

    return fn, (s.data(s.tokens, s.hidden), s.data(s.vocab, s.hidden))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join([*zoo.INFERENCE, "two_stages", *zoo.MODELS]))
    parser.add_argument("--engines", default="eager,inductor,aoti")
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    for name in options.only.split(","):
        fn, inputs = (WORKLOADS | {"two_stages": two_stages})[name](SIZES["cpu"])
        inputs = tuple(t.detach() for t in inputs)
        with tempfile.TemporaryDirectory() as directory:
            path = exported(Function(fn), inputs, Path(directory) / "model.pt2")
            before, want = peak_and_results(torch.export.load(path).module(), inputs)
            for engine in options.engines.split(","):
                torch.compiler.reset()
                program = chunked(path, *options.flags)
                after, got = peak_and_results(runner(engine, program, Path(directory)), inputs)
                print(
                    f"{name:16} {engine:9} {worst_error(got, want):.1e}",
                    f"{before / MIB:6.1f} -> {after / MIB:5.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
