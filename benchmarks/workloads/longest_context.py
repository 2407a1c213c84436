#!/usr/bin/env python3
"""Tries a training step at each length in turn, until one fits in 80 GiB of the GPU.

    PYTORCH_ALLOC_CONF=expandable_segments:True longest_context.py ckpt+liger 524288 491520

The engines are whole_step.py's, on its 1b model. Weights and gradients count, but no optimizer.
Attention stays within blocks of 4,096 tokens, which takes the same memory and far less time.
"""

import sys

import torch
import torch.nn.functional as F
import whole_step
from measure import MIB

BLOCK = 4096
LIMIT = 80 * 2**30
attention = F.scaled_dot_product_attention


def in_blocks(q, k, v, *args, **kwargs):
    blocks = (x[0].unflatten(1, (-1, BLOCK)).transpose(0, 1) for x in (q, k, v))
    return attention(*blocks, *args, **kwargs).transpose(0, 1).flatten(1, 2)[None]


def main() -> None:
    engine, *lengths = sys.argv[1:]
    F.scaled_dot_product_attention = in_blocks
    torch.cuda.set_per_process_memory_fraction(min(LIMIT / torch.cuda.mem_get_info()[1], 1.0))
    model, _ = whole_step.prepare(
        whole_step.parser().parse_args(["--model=1b", "--engine", engine])
    )
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for length in map(int, lengths):
        ids = torch.randint(model.config.vocab_size, (1, length), device="cuda")
        torch.cuda.reset_peak_memory_stats()
        try:
            model(input_ids=ids, labels=ids).loss.backward()
        except torch.OutOfMemoryError:
            print(f"{engine}: {length} tokens do not fit", flush=True)
        else:
            print(
                f"{engine}: {length} tokens fit, in {torch.cuda.max_memory_allocated() // MIB} MiB"
            )
            break


if __name__ == "__main__":
    main()
