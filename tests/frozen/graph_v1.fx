# autochunk graph text, version 1
import math
import operator
from math import inf, nan

import torch
from torch import device
import torch._inductor.inductor_prims


class GraphModule(torch.nn.Module):
    def forward(self, n: "Sym(s0)", x: "bf16[s0, 4][4, 1]cuda:0", w: "bf16[4, 70][1, 4]cuda:0", untyped):
        # File: model.py:12 in forward, code: z = (x @ w).float().min(0)
        r0_body = self.r0_body_graph
        r0_loop = torch.ops.autochunk.loop.default(r0_body, [n, x, w], extent = 70, chunk_size = 18, slices = [None, None, 1], merges = [0, 0, 'max', 'sum']);  r0_body = x = w = None
        r0_getitem: "bf16[70]cuda:0" = r0_loop[0]
        r0_getitem_1: "i64[70]cuda:0" = r0_loop[1]
        r0_getitem_2: "bf16[s0]cuda:0" = r0_loop[2]
        r0_getitem_3: "f32[]cuda:0" = r0_loop[3];  r0_loop = None
        r0_convert_element_type: "bf16[]cuda:0" = torch.ops.prims.convert_element_type.default(r0_getitem_3, torch.bfloat16);  r0_getitem_3 = None

        # Backward of forward node: File: model.py:13 in forward, code: other(rows)
        constant: "f32[]" = self._tensor_constant0
        other: '(f32[2*s0 + 1], ?)' = torch.ops.mylib.other.default(r0_getitem_2, constant, -inf, 1e-05, 'text', (1,), {'k': [None, True]}, slice(None, n, 2), dtype = torch.float16);  r0_getitem_2 = constant = None  # tags: mutates
        method: 'Tensor' = untyped.sum(0);  untyped = None
        module = self.layer.norm(method);  method = None
        twice: "Sym(2*s0)" = n * 2;  n = None
        return (r0_getitem, r0_getitem_1, r0_convert_element_type, other, module, twice, None)

    class r0_body_graph(torch.nn.Module):
        def forward(self, offset: "Sym(offset)", size: "Sym(size)", s0: "Sym(s0)", x: "bf16[s0, 4]cuda:0", w: "bf16[4, size]cuda:0"):
            # File: model.py:12 in forward, code: z = (x @ w).float().min(0)
            z: "bf16[s0, size]cuda:0" = torch.ops.aten.mm.default(x, w);  x = w = None
            amin: "bf16[size]cuda:0" = torch.ops.aten.amin.default(z, [0], False)
            argmin: "i64[size]cuda:0" = torch.ops.aten.argmin.default(z, 0, False)
            rows: "bf16[s0]cuda:0" = torch.ops.aten.amax.default(z, [1])
            total: "f32[]cuda:0" = torch.ops.aten.sum.default(z, dtype = torch.float32);  z = None
            return (amin, argmin, rows, total)
