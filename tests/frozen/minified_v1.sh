#!/bin/sh
# wrong results: output tensor 0 differs: relative error 0.5, above 1e-04
exec "${AUTOCHUNK_BINARY:-autochunk}" minify - --check --seed=0 --accumulate=native --num-chunks=4 <<'GRAPH'
# autochunk graph text, version 1
import math
import operator
from math import inf, nan

import torch
from torch import device
import torch._inductor.inductor_prims


class GraphModule(torch.nn.Module):
    def forward(self, w: "f32[1, 2]", x5: "f32[2, 1]"):
        # File: model.py:6 in layer, code: z = x @ w
        z6: "f32[2, 2]" = torch.ops.aten.mm(x5, w);  x5 = w = None
        a6: "f32[2, 2]" = torch.ops.aten.sin(z6);  z6 = None
        sum: "f32[]" = torch.ops.aten.sum.default(a6);  a6 = None
        return (sum,)
GRAPH
