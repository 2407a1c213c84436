#!/usr/bin/env python3
"""Peak memory and time of a Llama's prefill with an all-ones mask: eager, compiled and ours."""

import argparse
import functools
import json

import torch
from measure import MIB, peak_bytes, step_ms
from whole_step import MODELS, build

import autochunk


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cpu", choices=MODELS)
    parser.add_argument("--tokens", type=int, default=8192)
    options = parser.parse_args()
    model = build(options.model, options.tokens, lora=False).eval()
    ids = torch.randint(model.config.vocab_size, (1, options.tokens), device=model.device)
    given = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "logits_to_keep": 1}
    engines = {
        "eager": model,
        "compile": torch.compile(model),
        "autochunk": autochunk.compile(model),
    }
    want = model(**given).logits
    for name, engine in engines.items():
        run = functools.partial(engine, **given)
        row = {"engine": name, "error": float((run().logits - want).norm() / want.norm())}
        row["peak"] = round(peak_bytes(run, model.device.type) / MIB, 1)
        row["ms"] = round(step_ms([run], model.device.type, 3)[0], 1)
        if name == "autochunk":
            row["predicted"] = round(autochunk.reports()[-1].peak_after / MIB, 1)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
