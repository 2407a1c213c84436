"""The op that the saved opcheck repro imports."""

import torch


@torch.library.custom_op("frozen::running_sum", mutates_args=())
def running_sum(x: torch.Tensor, *, scale: float) -> torch.Tensor:
    return scale * x.cumsum(0)


running_sum.register_fake(lambda x, *, scale: torch.empty_like(x))
