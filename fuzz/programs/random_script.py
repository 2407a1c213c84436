"""Random things to do with a deferred tensor, one statement after another, as source text."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from random_program import AMPLIFIERS, KEEPING_SHAPE, OVERWRITING, RESHAPING, SUMMARIES

# {z} and {u} are large matrices, {s} and {t} are small results, and {new} is a new name.
LARGE = (
    *KEEPING_SHAPE,
    *RESHAPING,
    "{z}.detach()",
    "{z}.data",
    "{z}.contiguous()",
    "{z}[y[: len({z})] > 2]",
    "{z}[:, y[:900].abs()]",
    "{z}.chunk(2, {dim})[1]",
    "torch.cat([{z}, {u}], {dim})",
    "torch.stack([each.cos() for each in {z}.split(32)][:2])[1]",
    "{z} + {s}",
    "{z} * {s}.mean()",
    "{z} * ({z} == {s})",
    "{z} * ({z} >= {s}[:, -1:])",
    "{z} * bias",
    "F.dropout({z}, 0.25)",
    "Halving.apply({z})",
    "autochunk.materialize({z}) * 2",
    "checkpoint(torch.sin, {z}, use_reentrant=False)",
)
SMALL = (
    *SUMMARIES,
    "{z}.amax({dim}, True)",
    "{z}.topk(3).values",
    "{z}.square().mean()",
    "{z}[3]",
    "{z}[:, -1] * 2",
    "{z} @ w",
    "sum(row.logsumexp(0) for row in {z}[:3])",
    "{s}.mean()",
    "{s}.tanh()",
    "{s}.detach()",
    "{s}.flatten()[:2]",
    "{s}.sum() * {t}.sum()",
    "Halving.apply({s})",
    "checkpoint(lambda h: later(lambda: (h @ w.T).tanh() @ w), h, use_reentrant={flag})",
)
READS = (
    "see({z})",
    "see({s})",
    "see({s})",
    "see({s}.sum().item())",
    "see({z}[1, 2].item())",
    "see({z}[2].tolist())",
    "see({z}.detach().cpu().numpy()[1])",
    "see(copy.deepcopy({s}.detach()))",
    "see(pickle.loads(pickle.dumps({z}.detach())))",
    "see([*{z}.shape, {z}.is_contiguous(), {z}.requires_grad, {s}.requires_grad, {s}.is_leaf])",
    "del {z}",
    "del {s}",
)
WRITES = (
    *OVERWRITING,
    "{z} += {u}",
    "{z} -= {s}",
    "{z}.copy_({u})",
    "{z}.detach().mul_(2)",
    "{s}.mul_(2)",
    "{s}.detach().add_(1)",
    "torch.mul({z}.detach(), 2, out={u}.detach())",
    "with torch.no_grad(): {z}.clamp_(-1, 1)",
    "with torch.no_grad(): w.mul_(0.5)",
    "with torch.no_grad(): h[1].zero_()",
    "teacher.add_(1)",
    "bias.neg_()",
    "y.clamp_max_(3)",
    "torch.optim.SGD([h, w], lr=0.5).step()",
)
# After one of these, eager mode's own gradients are wrong.
UNSEEN_WRITES = ("w.data.mul_(0.5)", "h.data.neg_()", "teacher.data.zero_()", "{z}.data.add_(1)")
GRADIENTS = (
    "weighted({s}).backward(retain_graph={flag})",
    "weighted({s}).backward(retain_graph={flag})",
    "(weighted({s}) + weighted({t})).backward(retain_graph={flag})",
    "{s}.backward(torch.ones_like({s}), retain_graph={flag})",
    "weighted({s}).backward(inputs=[w], retain_graph=True)",
    "see(*torch.autograd.grad(weighted({s}), [h], retain_graph={flag}))",
    "see(*torch.autograd.grad(weighted({s}), [{z}], retain_graph=True))",
    "see(*torch.autograd.grad(weighted({s}), [{t}], retain_graph=True))",
    "torch.autograd.grad(weighted({s}), [h], create_graph=True)[0].square().sum().backward()",
    # PyTorch crashes on a hook for a view that was made without gradients, which is a leaf.
    "assert not {z}.is_leaf; {z}.register_hook(lambda g: None if g is None else g.clamp_max(0))",
    "assert not {s}.is_leaf; {s}.register_hook(lambda g: None if g is None else g.tanh())",
    "{z}.retain_grad(); kept.append({z})",
    "{s}.retain_grad(); kept.append({s})",
)
CONTEXTS = (
    "torch.no_grad()",
    "torch.inference_mode()",
    "saved_tensors_hooks(torch.clone, torch.clone)",
)


@dataclass(frozen=True)
class Script:
    source: str
    route: str
    device: str
    compiles: bool  # Otherwise its records skip the pass, which is a hundred times quicker.
    from_numpy: bool  # Such operands cannot be copied on write.


def draw(rng: random.Random, start: Script, runs: Callable[[Script], bool]) -> Script:
    """Keeps each statement after which `runs` still holds."""
    script, names = start, {"z": ["z0"], "s": ["s0"]}

    def attempt(template: str, kind: str = "") -> bool:
        nonlocal script
        line = template.format(
            **{key: rng.choice(names["z"][-3:]) for key in "zu"},
            **{key: rng.choice(names["s"][-3:]) for key in "st"},
            dim=rng.randrange(2),
            flag=rng.random() < 0.5,
        )
        new = f"{kind}{len(names[kind])}" if kind else ""
        if kind:
            context = f"with {rng.choice(CONTEXTS)}: " if rng.random() < 0.12 else ""
            # A view that is made there claims to require a gradient, and passes none on.
            line = f"{context}{new} = " + (f"({line}).detach()" if "inference" in context else line)
        longer = replace(script, source=f"{script.source}{line}\n")
        if is_kept := runs(longer):
            script = longer
            names.get(kind, []).append(new)
        return is_kept

    attempt(f"z0 = later(lambda: {rng.choice(AMPLIFIERS)}); s0 = h.sum()")
    amplifiers = [f"later(lambda: {each})" for each in AMPLIFIERS]
    kinds = [(amplifiers, "z"), (LARGE, "z"), (SMALL, "s"), (READS, ""), (WRITES, "")]
    kinds += [(GRADIENTS, ""), (UNSEEN_WRITES, "")]
    weights = [1, 5, 8, 3, 3, 6, 0.3]
    for _ in range(rng.randint(4, 20)):
        templates, kind = rng.choices(kinds, weights)[0]
        if attempt(rng.choice(templates), kind) and templates is UNSEEN_WRITES:
            weights[-2] = 0
    if weights[-2]:
        attempt(GRADIENTS[0])
    for name in [*names["s"], rng.choice(names["z"])]:
        attempt(f"see({name})")
    return script
