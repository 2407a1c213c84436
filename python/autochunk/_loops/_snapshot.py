"""The op that copies a value in forward, for a backward that must not see later writes to it.

Inductor would remove a `clone`, or put it off until backward.
"""

import torch
from torch import Tensor


def _copy(value: Tensor) -> Tensor:
    return value.clone()


torch.library.define("autochunk::snapshot", "(Tensor value) -> Tensor")
torch.library.impl("autochunk::snapshot", "default", _copy)
torch.library.register_fake("autochunk::snapshot", _copy)
OP = torch.ops.autochunk.snapshot.default
# The partitioner obeys a tag to save a value only if forward cannot do without it.
torch.fx.node.has_side_effect(OP)
