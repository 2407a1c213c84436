"""Random graphs around an amplifier: chunked equals whole, in the predicted memory."""

import json
import math
import os
import random

import pytest
from support import cli

SEEDS = range(*map(int, os.environ.get("AUTOCHUNK_SEEDS", "0:300").split(":")))


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.inputs, self.lines, self.shapes = ['tangents_1: "f64[]"'], [], {}
        b, t, v = (self.random.choice(s) for s in ([1, 2, 3], [6, 9, 12], [12, 18, 25]))
        if self.random.random() < 0.3:
            self.add(f"aten.sub({self.input([b, t, 1])}, {self.input([v])})", [b, t, v])
        else:
            z = self.add(f"aten.mm({self.input([b * t, 2])}, {self.input([2, v])})", [b * t, v])
            self.add(f"aten.view.default({z}, {[b, t, v]})", [b, t, v])
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(self.random.randint(2, 14)):
            x = self.random.choice(list(self.shapes)[-4:])
            if shape := self.shapes[x]:
                self.random.choice(steps)(x, shape, self.random.randrange(len(shape)))

    def input(self, shape, dtype="f64"):
        self.inputs.append(f'in{len(self.inputs)}: "{dtype}{shape}"')
        return f"in{len(self.inputs) - 1}"

    def add(self, call, shape=None):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {call}")
        if shape is not None:
            self.shapes[name] = shape
        return name

    def step_unary(self, x, shape, _):
        self.add(f"aten.{self.random.choice(['tanh', 'sin', 'neg', 'alias', 'clone'])}({x})", shape)

    def step_scale(self, x, shape, _):
        self.add(f"aten.mul({x}, tangents_1)", shape)

    def step_combine(self, x, shape, dim):
        others = [y for y, s in self.shapes.items() if s == shape]
        others.append(self.input([1 if self.random.random() < 0.5 else n for n in shape[dim:]]))
        op = self.random.choice(["add", "mul", "sub"])
        self.add(f"aten.{op}({x}, {self.random.choice(others)})", shape)

    def step_normalise(self, x, shape, dim):
        op = self.random.choice(["mean", "amax", "amin", "logsumexp", "var.correction"])
        keep = ", correction = 0, keepdim = True" if op.startswith("var") else ", True"
        statistic = self.add(f"aten.{op}({x}, [{dim - len(shape)}]{keep})")
        self.add(f"aten.add({x}, {self.add(f'aten.sin({statistic})')})", shape)

    def step_reduce(self, x, shape, dim):
        rest = shape[:dim] + shape[dim + 1 :]
        if self.random.random() < 0.3:
            self.add(f"{self.add(f'aten.max.dim({x}, {dim})')}[0]", rest)
        else:
            self.add(f"aten.sum({x}, [{dim}])", rest)

    def step_scan(self, x, shape, dim):
        self.add(
            self.random.choice([f"aten.cumsum({x}, {dim})", f"aten.flip({x}, [{dim}])"]), shape
        )

    def step_permute(self, x, shape, _):
        order = self.random.sample(range(len(shape)), len(shape))
        self.add(f"aten.permute({x}, {order})", [shape[dim] for dim in order])

    def step_reshape(self, x, shape, dim):
        new = [*shape[:dim], math.prod(shape[dim : dim + 2]), *shape[dim + 2 :]]
        if factors := [n for n in (2, 3) if new[dim] % n == 0 and self.random.random() < 0.4]:
            new[dim : dim + 1] = self.random.sample([factors[0], new[dim] // factors[0]], 2)
        self.add(f"aten.reshape({x}, {new})", new)

    def step_slice(self, x, shape, dim):
        if shape[dim] > 2:
            start = self.random.randrange(2)
            bounds = f"{dim}, {start}, {shape[dim] - 1 + start}"
            part = self.add(
                f"aten.slice({x}, {bounds})", [*shape[:dim], shape[dim] - 1, *shape[dim + 1 :]]
            )
            if self.random.random() < 0.7:
                zeros = self.add(f"aten.full({shape}, 0, dtype = torch.float64)")
                self.add(
                    f"aten.slice_scatter({zeros}, {self.add(f'aten.cos({part})')}, {bounds})", shape
                )

    def step_lookup(self, x, shape, dim):
        column = [*shape[:dim], 1, *shape[dim + 1 :]]
        index = self.input(column, "i64")
        picked = self.add(f"aten.gather({x}, {dim}, {index})", column)
        zeros = self.add(f"aten.full({shape}, 0, dtype = torch.float64)")
        self.add(f"aten.scatter_add({zeros}, {dim}, {index}, {picked})", shape)

    def step_product(self, x, shape, _):
        rows, width = math.prod(shape[:-1]), self.random.choice([2, 20])
        matrix = self.add(f"aten.reshape({x}, {[rows, shape[-1]]})")
        self.add(f"aten.mm({matrix}, {self.input([shape[-1], width])})", [rows, width])

    def text(self):
        # Weighted, so that no result is a sum that cancels.
        results = [
            self.add(f"aten.sum({self.add(f'aten.mul({x}, {self.input(self.shapes[x])})')})")
            for x in list(self.shapes)[-3:]
        ]
        body = "\n    ".join([*self.lines, f"return ({', '.join(results)},)"])
        return f"def forward(self, {', '.join(self.inputs)}):\n    {body}\n"


def check(seed, directory):
    """Returns whether the graph was chunked."""
    program = Program(seed)
    text = program.text()
    before, after, report = (directory / name for name in ("a.fx", "b.fx", "report.json"))
    before.write_text(text)
    flags = [program.random.choice(["--num-chunks=3", "--num-chunks=7", "--memory-budget=30%"])]
    flags += ["--unroll"] if program.random.random() < 0.3 else []
    for arguments in (
        ["opt", before, "-o", after, "--report", report, *flags],
        ["verify", before, after],
    ):
        done = cli(*arguments)
        if done.returncode != 0:
            pytest.fail(f"seed {seed}, {flags}: {done.stdout[-200:]}{done.stderr}\n{text}")
    predicted = json.loads(report.read_text())
    assert (
        json.loads(cli("run", after, "--json").stdout)["peak_bytes"] == predicted["peak_after"]
    ), seed
    return bool(predicted["regions"])


def test_chunked_equals_whole(tmp_path):
    assert sum(check(seed, tmp_path) for seed in SEEDS) > len(SEEDS) / 2
