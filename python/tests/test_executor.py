"""The executor's kernels, and type inference, against PyTorch."""

import pytest
from support import cli, run_text

# `a` and `b` are float matrices of both signs, `p` is positive, and `i` holds indices.
PRELUDE = """
def forward(self):
    n = prims.iota.default(12, start = 0, step = 1, dtype = torch.int64, device = device(type='cpu'), requires_grad = False)
    k = aten.view.default(n, [3, 4]); f = prims.convert_element_type.default(k, torch.float64)
    a = aten.sin.default(f); g = aten.mul.Tensor(f, 1.7); c = aten.cos.default(g); b = aten.mul.Tensor(c, 3)
    p = aten.exp.default(a); i = aten.remainder.Scalar(k, 3); j = aten.sub.Tensor(k, 5); m = aten.gt.Scalar(a, 0)
    v = aten.select.int(i, 0, 1); at = aten.permute.default(a, [1, 0]); s = aten.mm.default(b, at)
"""  # noqa: E501

UNARY = (
    "abs asin acos atan asinh atanh ceil cos cosh erf erfc exp exp2 expm1 floor gelu log1p neg "
    "relu round sigmoid sign silu sinh softplus square tan tanh trunc elu leaky_relu hardtanh isnan"
)
BINARY = "atan2 copysign div floor_divide fmod hypot logaddexp maximum minimum remainder ge lt ne"
CALLS = [
    *(f"aten.{op}(a)" for op in UNARY.split()),
    *(f"aten.{op}(p)" for op in ["log", "log2", "log10", "sqrt", "rsqrt", "reciprocal"]),
    *(
        f"aten.{op}(b, a)"
        for op in BINARY.split()
        if op not in ("div", "floor_divide", "fmod", "remainder")
    ),
    *(f"aten.{op}(b, p)" for op in ["div", "floor_divide", "fmod", "remainder", "xlogy"]),
    *(f"aten.{op}(j, 3)" for op in ["floor_divide", "fmod", "remainder", "pow", "bitwise_and"]),
    "aten.div.Tensor_mode(j, 2, rounding_mode = 'trunc')",
    "aten.gelu(b, approximate = 'tanh')",
    "aten.add(m, m)",
    "aten.bitwise_not(m)",
    "aten.rsub(a, b, alpha = 2)",
    "aten.clamp(b, None, 0.5)",
    "aten.lerp(a, b, 0.25)",
    "aten.addcdiv(a, b, p, value = 2)",
    "aten.masked_fill(a, m, 7)",
    "aten.where(m, j, a)",
    "aten.tanh_backward(a, b)",
    "aten.sigmoid_backward(a, b)",
    "aten.threshold_backward(a, b, 0)",
    "aten.addmm(s, a, at, beta = 2, alpha = -1)",
    "aten.sum(m, [0])",
    "aten.mean(at, [-1], True)",
    "aten.prod(b, 1)",
    "aten.amin(b, [0])",
    "aten.argmax(i, 1)",
    "aten.any(m, 1)",
    "aten.all(m, 0)",
    "aten.logsumexp(b, [1])",
    "aten.var.correction(b, [0], correction = 0)",
    "aten.var_mean.correction(b, [1]); r = t[0]",
    "aten.min.dim(b, 0); r = t[1]",
    "aten.sort(b, 0, True); r = t[1]",
    "aten.topk(b, 2, 1, False); r = t[0]",
    "aten.split.Tensor(b, 3, 1); r = t[1]",
    "aten.cumsum(at, 0)",
    "aten._softmax(b, 0, False)",
    "aten._log_softmax(b, 1, False)",
    "aten.slice(b, 1, -3, 99, 2)",
    "aten.reshape(at, [2, -1])",
    "aten.gather(b, 0, i)",
    "aten.embedding(b, i)",
    "aten.index_select(b, 1, v)",
    "aten.index(b, [None, i])",
    "aten.index(b, [v, i])",
    "aten.scatter_add(a, 1, i, b)",
    "aten.scatter.value(a, 0, i, 5)",
    "aten.index_put(a, [None, v], b, True)",
    "aten.slice_scatter(a, s, 1, 1)",
    "aten.select_scatter(i, v, 0, -1)",
    "aten.cat([i, s], 1)",
    "aten.constant_pad_nd(a, [2, -1, 0, 1], 9)",
    "aten.flip(a, [0, 1])",
    "aten.repeat(a, [2, 1, 2])",
]


def literal(tensor):
    """Lines that build `tensor` as `r`, with the plainest of ops."""
    values = tensor.flatten().tolist()
    lines = [f"e{n} = aten.full([1], {x}, dtype = {tensor.dtype})" for n, x in enumerate(values)]
    lines.append(f"flat = aten.cat([{', '.join(f'e{n}' for n in range(len(values)))}])")
    return "; ".join([*lines, f"r = aten.reshape(flat, {list(tensor.shape)})"])


@pytest.mark.parametrize("call", CALLS)
def test_agrees_with_pytorch(call, tmp_path):
    ours, theirs = tmp_path / "ours.fx", tmp_path / "theirs.fx"
    ours.write_text(f"{PRELUDE}    {'t' if ';' in call else 'r'} = {call}\n    return (r,)\n")
    printed = cli("opt", ours, "-o", "-")
    assert printed.returncode == 0, printed.stderr
    (want,) = run_text(printed.stdout, [])
    theirs.write_text(f"def forward(self):\n    {literal(want)}\n    return (r,)\n")
    done = cli("verify", theirs, ours)
    assert done.returncode == 0, done.stdout + done.stderr
