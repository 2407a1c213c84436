"""Kernels whose matrices have rows of different lengths, which ptxas 12.8 can get wrong."""

import subprocess
import sys

import pytest
import torch
from tiling import DEVICE, Tiled

pytest.importorskip("triton")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("depth", "width"), [(32, 5), (34, 5), (64, 8)])
def test_results(depth, width, is_transposed, dtype, kernels):
    shapes = (301, depth), (depth, 400) if is_transposed else (400, depth), (400, width)
    x, y, v = (torch.randn(shape, device=DEVICE).div(4).to(dtype) for shape in shapes)
    inputs = x, y.T if is_transposed else y, v
    tiled = Tiled(lambda x, y, v: (x @ y.T).exp() @ v, inputs)
    assert tiled.kernels and not tiled.loops
    assert tiled.is_right()


COMPILE = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from autochunk._kernels import _hopper

@triton.jit
def twice(x, WIDTH: tl.constexpr):
    square = x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    narrow = x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, WIDTH)
    tile = tl.dot(tl.load(square), tl.load(square + 4096)).to(tl.bfloat16)
    tl.store(narrow, tl.dot(tile, tl.load(narrow + 8192)))

usual = _hopper.TileShape(64, 64, 64, 4, 1)
for width, tile in (64, usual), (16, usual), (16, _hopper.without_warp_groups(usual)):
    signature = {"x": "*bf16", "WIDTH": "constexpr"}
    source = triton.compiler.ASTSource(twice, signature, {"WIDTH": width})
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": tile.warps})
    print(_hopper.mixes_swizzles(kernel.asm["ttgir"]))
"""


def test_mixed_swizzles_are_seen_in_what_triton_compiles(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    (script := tmp_path / "twice.py").write_text(COMPILE)
    assert subprocess.check_output([sys.executable, script]).split() == [
        b"False",
        b"True",
        b"False",
    ]
