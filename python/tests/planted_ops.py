"""Custom ops, most of them with a fault for opcheck to find."""

import torch
from torch import Tensor

library = torch.library.Library("planted", "DEF")


def define(name, kernel, fake=torch.empty_like, backward=None, schema="(Tensor x) -> Tensor"):
    library.define(name + schema)
    library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"planted::{name}", fake, lib=library)
    if backward is not None:

        def save(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])

        torch.library.register_autograd(
            f"planted::{name}", backward, setup_context=save, lib=library
        )


def doubling_backward(ctx, grad):
    return 2 * grad


def traced_otherwise(ctx, grad):
    return (2 if type(grad) is Tensor else 3) * grad


define("sound", lambda x: 2 * x, backward=doubling_backward)
define("running_sum", lambda x: x.cumsum(0))
define("rectify", torch.relu)
define("wrong_shape", lambda x: 2 * x, fake=lambda x: x.new_empty(x.shape[1:]))
define("mutating", lambda x: x.mul_(2).clone())
define("aliasing", lambda x: x.view(x.shape))
define("no_backward", lambda x: 2 * x)
define("wrong_backward", lambda x: x * x, backward=lambda ctx, g: g * ctx.saved_tensors[0])
define("untraceable_backward", lambda x: 2 * x, backward=traced_otherwise)


@torch.library.custom_op("planted::project", mutates_args=())
def project(x: Tensor, w: Tensor) -> Tensor:
    """Like many kernels, it takes its operands to be contiguous."""
    return x.as_strided(x.shape, (x.shape[1], 1)) @ w.as_strided(w.shape, (w.shape[1], 1))


project.register_fake(lambda x, w: x.new_empty(x.shape[0], w.shape[1]))


@torch.library.triton_op("planted::distances", mutates_args=())
def distances(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, None] - b[None]).abs().sum(2)


def _only(dtype, function):
    def kernel(x):
        assert x.dtype == dtype
        return function(x)

    return kernel


for _name, _dtype in {"single": torch.float32, "half": torch.bfloat16}.items():
    for _kind, _factor in {"square": 2, "steep": 2.5, "flat": 0}.items():
        define(
            f"{_name}_{_kind}",
            _only(_dtype, torch.square),
            backward=lambda ctx, g, factor=_factor: factor * g * ctx.saved_tensors[0],
        )
define("wrong_strides", lambda x: x.T.contiguous().T)
define("wrong_dtype", lambda x: x.double())
define("decaying", lambda x: x.mul_(1 - 1e-6).clone())
define("fake_is_a_view", lambda x: 2 * x, fake=lambda x: x)
define("constant", torch.ones_like, backward=lambda ctx, g: None)
