"""Repeats a failed check. Its arguments are further modules to import for the op."""

import importlib
import sys
from pathlib import Path

import torch

import autochunk

for module in [*['frozen_ops'], *sys.argv[1:]]:
    importlib.import_module(module)
op = torch.ops
for name in 'frozen.running_sum.default'.split("."):
    op = getattr(op, name)
autochunk.register_rule(op, 'ab->ab', linear=((0,),))
args, kwargs = torch.load(Path(__file__).with_suffix(".pt"))
autochunk.opcheck(op, args, kwargs, checks='chunking_static')
