#!/usr/bin/env python3
"""Measures what autochunk.defer costs the host, in ms, on sizes that cost the device nothing.

recording   a head and its loss are recorded, and then dropped without being computed
step        forward and backward of that head, under defer and under autochunk.compile
token       one token through the 16 layers of a narrow Llama, with and without defer
"""

import copy
import json

import torch
import torch.nn.functional as F
import whole_step
from measure import step_ms

import autochunk

REPEATS = 300


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    h = torch.randn(64, 8, device=device, requires_grad=True)
    w = torch.randn(512, 8, device=device, requires_grad=True)
    y = torch.arange(64, device=device)

    def loss(logits):
        return F.cross_entropy(logits.float(), y)

    head = autochunk.defer(lambda: F.linear(h, w), num_chunks=2)
    compiled = autochunk.compile(lambda: loss(F.linear(h, w)), num_chunks=2)
    whole_step.MODELS["cpu"] = (32, 64, 16, 2, 1, 512, True)
    plain = whole_step.build("cpu", 8, lora=False).to(device).requires_grad_(False)
    deferred, token = autochunk.defer(copy.deepcopy(plain)), y[None, :1]
    runs = {
        "recording": lambda: loss(head()),
        "step, defer": lambda: loss(head()).backward(),
        "step, compile": lambda: compiled().backward(),
        "token, defer": lambda: deferred(token),
        "token, plain": lambda: plain(token),
    }
    step_ms(list(runs.values()), device, 3)
    print(
        json.dumps(
            {name: round(step_ms([run], device, REPEATS)[0], 2) for name, run in runs.items()}
        )
    )


if __name__ == "__main__":
    main()
