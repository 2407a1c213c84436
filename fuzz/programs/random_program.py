"""Small random PyTorch programs around one large value, as source text."""

import random
from dataclasses import dataclass

PARAMETERS = ("h", "w", "teacher", "bias", "y", "k")

# In each template, {z} and {u} are large matrices of one shape, and {dim} is one of their dims.
AMPLIFIERS = (
    "h @ w.T",
    "h @ w.T + bias",
    "F.linear(h, w, bias)",
    "F.linear(h[None], w)[0] * bias",
    "torch.einsum('nd,vd->nv', h, w) - bias",
    "h[:, :1] * w[:, 0] + bias",
    "torch.cdist(h.float(), w.float()).to(h.dtype)",
    "h @ w.T + (h @ teacher.T).detach().tanh()",
    "h @ (w + teacher).T",
)
KEEPING_SHAPE = (
    "{z}.tanh()",
    "{z}.relu()",
    "{z}.abs()",
    "{z}.clamp(-1, 1)",
    "{z}.clone()",
    "{z} * -0.5",
    "({z} * 100)",
    "{z} * {u}.sigmoid()",
    "{z} - {u}",
    "torch.maximum({z}, {u})",
    "F.logsigmoid({z})",
    "F.gelu({z})",
    "{z}.softmax({dim})",
    "{z}.log_softmax({dim})",
    "{z}.cumsum({dim}) / 16",
    "{z}.tril(k)",
    "{z}.float().sin().to({z}.dtype)",
    "F.normalize({z}, dim={dim}, eps=1e-3)",
    "F.layer_norm({z}, {z}.shape[1:], eps=0.1)",
    "F.rms_norm({z}, {z}.shape[1:])",
    "{z} - {z}.mean({dim}, True)",
    # The value meets something that was picked from it.
    "({z} - {z}.amin({dim}, True)).detach().sqrt()",
    "({z}.amax() - {z}).detach().pow(0.5)",
    "({z}.logsumexp({dim}, True) - {z}).detach().add(1e-30).rsqrt().clamp_max(9)",
    "{z} * ({z} >= {z}.topk(2, {dim}).values.amin({dim}, True))",
    "{z}.masked_fill({z} == {z}.amax({dim}, True), 0)",
    "({z}.amax({dim}, True) - {z}).sign()",
)
RESHAPING = (
    "{z}.T",
    "{z}[1:]",
    "{z}[:, :-1]",
    "{z}[-k:]",
    "{z}[:, -k:]",
    "{z}[k:]",
    "{z}[:, :k]",
    "{z}[:-k]",
    "{z}[{z}.shape[0] - k : {z}.shape[0] - k + 9]",
    "{z}[:, k - 30 : -1]",
    "{z}.narrow({dim}, -k, k)",
    "{z}[::2]",
    "{z}.diff(dim={dim})",
)
OVERWRITING = (
    "{z}.mul_(0.5)",
    "{z}.masked_fill_({z} > 1, 0)",
    "{z}[:, :k] -= 1",
    "{z}[0] = 0.5",
    "{z}.T[-1].add_(1)",
    "{z}.diagonal().zero_()",
    "{z}.view(-1)[0] = 2",
)
SUMMARIES = (
    "{z}.sum({dim})",
    "{z}.mean()",
    "{z}.amax({dim})",
    "{z}.amin({dim})",
    "{z}.max()",
    "{z}.max({dim}).values",
    "{z}.min({dim}).values",
    "{z}.argmax({dim})",
    "{z}.logsumexp({dim})",
    "{z}.std({dim})",
    "{z}.var({dim})",
    "{z}.norm(dim={dim})",
    "{z}.norm(3, dim={dim})",
    "{z}.norm(torch.inf, dim={dim})",
    "{z}.topk(2, {dim}).values",
    "{z}[-1]",
    "{z}.clone()[-1]",
    "{z}[:, 0]",
    "{z}.diagonal() * 1",
    "{z}.T @ {z}[:, :2]",
    "F.cross_entropy({z}, y[: {z}.shape[0]])",
    "F.cross_entropy({z}, y[: {z}.shape[0]], reduction='none', label_smoothing=0.1)",
    "F.binary_cross_entropy_with_logits({z}, ({u} > 0).to({z}.dtype))",
    "F.kl_div({z}.log_softmax(1), {u}.detach().softmax(1), reduction='none').sum(1)",
    "F.mse_loss({z}, {u}.tanh()) + F.l1_loss({z}, {u}.sin())",
    "F.cosine_similarity({z}, {u}.cos(), {dim})",
    "F.pairwise_distance({z}, {u}, eps=0.0)",
    "-((h @ teacher.T).detach().softmax(1) * (h @ w.T).log_softmax(1)).sum(1)",
    "({z} > {z}[:, :1]).sum(1)",
    "({z} >= {z}.amax({dim}, True)).sum(1 - {dim})",
    "({z} - {z}.amin({dim}, True) > 0).sum({dim})",
    "({z}[1:] < {z}.amax(0)).sum(0)",
    "({z}[:, :40] > {z}.diagonal()[None, :40]).sum(0)",
    "({z}.amax(1)[:, None] == {z}.amax(0)[{z}.argmax(1)][:, None]).sum(1)",
)
# {t} is the teacher, the bias or a small result, and {r} a new result.
WRITES = (
    "{t}.add_(1)",
    "{t}.lerp_({t}.flip(0), 0.5)",
    "{t}[::2] *= -1",
    "{t}.view(-1).mul_(2)",
    "{t}.reshape(-1)[0] = 3",
    "{t}.detach().zero_()",
    "torch.mul({t}.flip(0), 2, out={t})",
    "torch._foreach_mul_([{t}], 2)",
    "torch.broadcast_tensors({t} + 1, {t})[1].add_(1)",
    "{t}.type_as({t}).add_(1)",
    "torch.ops.fuzz.bump({t})",
    "with torch.autocast('cpu', enabled=False): {r} = {t}.add_(1).sum()",
    "with torch.no_grad(): {r} = {t}.sub_(1).sum()",
    "F.batch_norm(torch.stack([{t} + 9, {t}]).flatten(1), {t}.view(-1), {t}.flatten() * 0 + 1,"
    " training=True)",
)


@dataclass(frozen=True)
class Call:
    rows: int
    k: int


@dataclass(frozen=True)
class Program:
    source: str  # Defines `fn`, of PARAMETERS.
    route: str  # "export" or "compile".
    dtype: str
    # "normal"; "integers", which add up exactly and often tie; or "zeros" for some rows.
    values: str
    columns: int
    depth: int
    calls: tuple[Call, ...]  # The first is the one that is traced.
    trains: bool
    # "", or how the caller writes between forward and backward: "in place" or "through .data".
    late_writes: str
    num_chunks: int | None
    memory_budget: str | None
    device: str = "cpu"


class _Body:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._lines: list[str] = []
        self._alike: list[str] = []  # Large values of the current shape.
        self._results: list[str] = []

    def write(self) -> str:
        rng = self._rng
        if rng.random() < 0.15:
            self._add_write()
        self._alike = [self._assign(rng.choice(AMPLIFIERS)) for _ in range(rng.choice([1, 1, 2]))]
        steps = [self._add_pointwise] * 5 + [self._add_reshape] * 2 + [self._add_summary] * 2
        for _ in range(rng.randint(0, 4)):
            rng.choice([*steps, self._add_overwrite, self._add_write])()
        self._add_summary()
        for _ in range(rng.choice([0, 0, 1, 2])):
            rng.choice([self._add_write, self._add_summary])()
        lines = [*self._lines, f"return [{', '.join(self._results)}]"]
        return f"def fn({', '.join(PARAMETERS)}):\n" + "".join(f"    {line}\n" for line in lines)

    def _filled(self, template: str) -> str:
        if not self._alike:
            return template
        z = self._alike[-1] if self._rng.random() < 0.8 else self._rng.choice(self._alike)
        return template.format(z=z, u=self._rng.choice(self._alike), dim=self._rng.randint(0, 1))

    def _assign(self, template: str) -> str:
        name = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {self._filled(template)}")
        return name

    def _add_pointwise(self) -> None:
        self._alike.append(self._assign(self._rng.choice(KEEPING_SHAPE)))

    def _add_reshape(self) -> None:
        self._alike = [self._assign(self._rng.choice(RESHAPING))]

    def _add_summary(self) -> None:
        self._results.append(self._assign(self._rng.choice(SUMMARIES)))

    def _add_overwrite(self) -> None:
        self._lines.append(self._filled(self._rng.choice(OVERWRITING)))

    def _add_write(self) -> None:
        target = self._rng.choice(["teacher", "bias", "bias", *self._results])
        template, name = self._rng.choice(WRITES), f"v{len(self._lines)}"
        self._lines.append(template.format(t=target, r=name))
        self._results += [name] * ("{r}" in template)


def draw(rng: random.Random, route: str) -> Program:
    """It may be one that PyTorch refuses."""
    depth = rng.choice([2, 4, 8, 200])
    rows, columns = (rng.randint(*((280, 400) if depth > 8 else (40, 130))) for _ in range(2))
    calls = [Call(rows, rng.randint(10, 25))]
    if rng.random() < 0.4:
        calls.append(Call(rows + rng.randint(1, 30), rng.randint(10, 38)))
        calls += [Call(rng.choice([0, 1, 2, 3, 5]), rng.choice([0, 1, 2]))]
    has_budget, trains = rng.random() < 0.2, rng.random() < 0.6
    return Program(
        source=_Body(rng).write(),
        route=route,
        dtype=rng.choice(["float32"] * 5 + ["float64"] * 2 + ["float16", "float16", "bfloat16"]),
        values=rng.choice(["normal", "normal", "normal", "integers", "zeros"]),
        columns=columns,
        depth=depth,
        calls=tuple(calls),
        trains=trains,
        late_writes=rng.choice(["", "in place", "through .data"]) if trains else "",
        num_chunks=None if has_budget else rng.choice([2, 3, 7, 16, 64]),
        memory_budget=rng.choice(["20%", "50%"]) if has_budget else None,
    )
