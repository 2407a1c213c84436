def forward(self, queries: "f32[4096, 64]", keys: "f32[64, 8192]"):
    scores = aten.mm.default(queries, keys)
    top = aten.max.dim(scores, 1)
    best = top[0]
    totals = aten.sum.dim_IntList(scores, [0])
    return (best, totals)
