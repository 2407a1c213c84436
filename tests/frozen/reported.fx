def forward(self, x: f32[300, 2], w: f32[2, 400]):
    # File: model.py:1 in forward, code: best = (x @ w).exp().amax(1)
    z = aten.mm(x, w)
    e = aten.exp(z)
    best = aten.amax(e, [1])
    # File: model.py:2 in forward, code: kept = x[:50] @ w
    few = aten.slice(x, 0, 0, 50)
    kept = aten.mm(few, w)
    # File: model.py:3 in forward, code: return best, unknown(kept)
    other: f32[50] = mylib.unknown.default(kept)
    return (best, other)
