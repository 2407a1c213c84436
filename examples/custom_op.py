"""Gives an op of its own a rule, checks that rule, and has the op chunked.

Run it with `./dev python examples/custom_op.py`.
"""

from typing import Any

import torch
from torch import Tensor

import autochunk


# To torch.compile these two are black boxes, as a CUDA or Triton kernel would be.
@torch.library.custom_op("example::affinity", mutates_args=())
def affinity(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.T).tanh_()


@torch.library.custom_op("example::affinity_backward", mutates_args=())
def affinity_backward(grad: Tensor, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    inner = grad * (1 - (queries @ keys.T).tanh_().square_())
    return inner @ keys, inner.T @ queries


def save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


affinity.register_fake(lambda queries, keys: queries.new_empty(queries.shape[0], keys.shape[0]))
affinity_backward.register_fake(lambda _, q, k: (q.new_empty(q.shape), k.new_empty(k.shape)))
affinity.register_autograd(
    lambda ctx, grad: affinity_backward(grad, *ctx.saved_tensors), setup_context=save_inputs
)

# Queries and keys may each be cut; "_" marks the features, which may not. A gradient that
# lacks the letter that is cut is summed over the chunks.
autochunk.register_rule(affinity, "q_,k_->qk")
autochunk.register_rule(affinity_backward, "qk,q_,k_->q_,k_", linear=["grad"])


def loss(queries: Tensor, keys: Tensor) -> Tensor:
    return affinity(queries, keys).logsumexp(1).mean()


def main() -> None:
    torch.manual_seed(0)
    queries, keys = torch.randn(7, 4, requires_grad=True), torch.randn(10, 4, requires_grad=True)
    rule_checks = ["schema", "fake_tensor", "chunking", "linearity"]
    print(autochunk.opcheck(affinity, (queries, keys), checks=[*rule_checks, "gradient"]))
    print(
        autochunk.opcheck(
            affinity_backward, (torch.randn(7, 10), queries, keys), checks=rule_checks
        )
    )

    inputs = torch.randn(2048, 4, requires_grad=True), torch.randn(3000, 4, requires_grad=True)
    chunked = autochunk.compile(loss, num_chunks=32, strict=True)(*inputs)
    print(autochunk.reports()[-1])
    whole = loss(*inputs)
    torch.testing.assert_close(
        (chunked, *torch.autograd.grad(chunked, inputs)),
        (whole, *torch.autograd.grad(whole, inputs)),
    )
    print("the loss and its gradients are those of eager mode")


if __name__ == "__main__":
    main()
