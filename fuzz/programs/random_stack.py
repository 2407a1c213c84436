"""Random deep models with a budget, so that a plan has to recompute, as source text."""

import random

from random_program import Call, Program

_WIDTH = 16
# Each takes and gives {x}, of [rows, width]. {w}, {v}, {t} and {b} are weights of its own: the
# last two are not trained, and so may be overwritten before backward.
_LAYERS = (
    "({x} @ {w}).tanh()",
    "{x} + F.gelu(F.linear({x}, {w}, {b})) @ {v}",
    "{x} + F.silu({x} @ {w}) * ({x} @ {v})",
    "F.layer_norm({x} @ {w}, ({width},), bias={b})",
    "F.rms_norm({x}, ({width},)) @ {v} + {x}",
    "({x} @ {w} + {b}).relu() @ {v}",
    "({x} @ {w}) * ({x}.detach() @ {t}).sigmoid()",
    "({x} @ {w}).softmax(1) @ {v} + {x}",
    "({x} @ {w}).cumsum(1) / 4",
    "F.gelu({x} @ w.T) @ w / 8",
    "{x} * (z := ({x} @ {w}).sin()).amax(1, True) + z",
    "{x} + (z := {x} @ {w}).gather(1, z.topk(2).indices).sum(1, True)",
    "F.conv1d({x}.T[None], {w}[..., None].expand(-1, -1, 3) / 2, {b}, padding=1)[0].T",
    "{x} + F.scaled_dot_product_attention("
    "*(each[None, None] for each in ({x} @ {w}, {x}, {x} @ {v})), {mask})[0, 0]",
)
_MASKS = (
    "is_causal=True",
    "attn_mask=at[:, None] >= at",
    "attn_mask=(at[:, None] - at).abs() < k",
    "attn_mask=(at[:, None] >= at) & (y[at % 500, None] == y[at % 500])",
)
_ENDS = ("x.square().mean(),", "x, x.sum(1)", "(x @ w.T).logsumexp(1),", "x.mean(0), kept")


def _source(rng: random.Random) -> str:
    def square(name: str) -> str:
        start = _WIDTH * rng.randrange(4)
        return f"{name}[{start}:{start + _WIDTH}]"

    lines = ["at = torch.arange(h.shape[0], device=h.device)", "x = kept = h"]
    kinds, checkpoints = rng.sample(_LAYERS, rng.randint(1, 3)), rng.choice([0, 0, 0.5])
    mask = rng.choice(_MASKS)
    for index in range(rng.randint(3, 7)):
        layer = kinds[index % len(kinds)].format(
            x="x", w=square("w"), v=square("w"), t=square("teacher"), b=square("bias"),
            width=_WIDTH, mask=mask,
        )  # fmt: skip
        if rng.random() < checkpoints:
            layer = f"torch.utils.checkpoint.checkpoint(lambda x: {layer}, x, use_reentrant=False)"
        lines.append(f"x = {layer}")
        lines += ["kept = x"] * (rng.random() < 0.3)
    lines.append(f"return {rng.choice(_ENDS)}")
    return "def fn(h, w, teacher, bias, y, k):\n" + "".join(f"    {line}\n" for line in lines)


def draw(rng: random.Random) -> Program:
    rows = rng.randint(520, 700)
    calls = [Call(rows, 20), Call(rows + 99, 31)][: rng.choice([1, 1, 1, 2])]
    return Program(
        source=_source(rng),
        route="recompute",
        dtype=rng.choice(["float32", "float32", "float64", "bfloat16"]),
        values="normal",
        columns=rng.choice([64, 200]),
        depth=_WIDTH,
        calls=tuple(calls),
        trains=True,
        late_writes=rng.choice(["", "in place", "through .data"]),
        num_chunks=None,
        memory_budget=rng.choice(["5%", "50%", "75%"]),
    )
