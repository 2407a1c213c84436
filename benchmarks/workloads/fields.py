"""Programs from fields other than language modelling, each with one avoidable intermediate."""

import math

import torch
import torch.nn.functional as F
from case import Case, Size, workload
from zoo import batched_head, logprobs, side, squared_distances, up


def sequence_logprobs(h, w, y):
    mask = y != -100
    return (logprobs(h, w, y.clamp_min(0)) * mask).sum(-1), mask.sum(-1)


@workload
def orpo(s: Size) -> Case:
    def fn(h, w, y):
        total, count = sequence_logprobs(h, w, y)
        chosen, rejected = (total / count).chunk(2)
        odds = chosen - rejected - torch.log1p(-chosen.exp()) + torch.log1p(-rejected.exp())
        return -chosen.mean() - 0.1 * F.logsigmoid(odds).mean()

    return fn, batched_head(s)


@workload
def kto(s: Size) -> Case:
    def fn(h, w, y, reference_h, reference_w, desirable):
        with torch.no_grad():
            reference = sequence_logprobs(reference_h, reference_w, y)[0]
        ratio = sequence_logprobs(h, w, y)[0] - reference
        margin = 0.01 * (ratio - ratio.mean().detach().clamp_min(0))
        return (1 - torch.where(desirable, margin, -margin).sigmoid()).mean()

    reference = (t.detach() for t in batched_head(s)[:2])
    return fn, (*batched_head(s), *reference, s.ids(2, s.batch) == 0)


@workload
def multi_token_prediction(s: Size) -> Case:
    """One set of logits, shifted by one and by two."""

    def fn(h, w, y):
        logits = up(F.linear(h, w))
        losses = [F.cross_entropy(logits[:, :-k].flatten(0, 1), y[:, k:].flatten()) for k in (1, 2)]
        return losses[0] + 0.3 * losses[1]

    return fn, batched_head(s)


@workload
def multilabel_tags(s: Size) -> Case:
    """Extreme classification, with a few positive labels for each example."""

    def fn(h, w, b, positives):
        logits = up(F.linear(h, w, b))
        target = torch.zeros_like(logits).scatter_(1, positives, 1.0)
        return F.binary_cross_entropy_with_logits(logits, target)

    weights = s.weight(s.vocab, s.hidden), s.leaf(s.vocab, scale=0.1)
    return fn, (s.leaf(s.tokens, s.hidden), *weights, s.ids(s.vocab, s.tokens, 5))


@workload
def sampled_recommender(s: Size) -> Case:
    """Each user is scored against sampled items, which are looked up in a table."""

    def fn(users, table, items):
        scores = up((F.embedding(items, table) * users[:, None]).sum(-1))
        return -scores.log_softmax(-1)[:, 0].mean()

    items = s.ids(s.vocab, s.tokens, s.vocab // s.hidden)
    return fn, (s.leaf(s.tokens, s.hidden), s.weight(s.vocab, s.hidden), items)


@workload
def late_interaction(s: Size) -> Case:
    """ColBERT: each query token takes its best match among a passage's tokens."""

    def fn(queries, passages):
        scores = up(torch.einsum("qid,pjd->qpij", queries, passages)).amax(-1).sum(-1)
        return F.cross_entropy(scores, torch.arange(len(scores), device=scores.device))

    count = side(s) // 32
    return fn, (s.leaf(count, 16, s.hidden, scale=0.3), s.leaf(count, 64, s.hidden, scale=0.3))


@workload
def sparse_encoder(s: Size) -> Case:
    """SPLADE: each word's weight in a passage is the largest that any token gives it."""

    def fn(h, w, y):
        return (F.linear(h, w).relu().log1p() * (y != -100)[..., None]).max(1).values

    return fn, batched_head(s)


@workload
def momentum_contrast(s: Size) -> Case:
    """MoCo: one positive is joined with a queue of negatives."""

    def fn(queries, keys, queue):
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], 1)
        return F.cross_entropy(up(logits) / 4, logits.new_zeros(len(logits), dtype=torch.long))

    return fn, (s.leaf(s.tokens, 64), s.data(s.tokens, 64), s.data(s.vocab, 64))


@workload
def attention_with_sinks(s: Size) -> Case:
    """Each head has a learned score that takes a share of the softmax and adds no value."""

    def fn(q, k, v, sinks):
        causal = torch.ones(q.size(1), k.size(1), dtype=torch.bool, device=q.device).tril()
        scores = (q @ k.mT / 8).masked_fill(~causal, -math.inf)
        joined = torch.cat([scores, sinks.expand(-1, q.size(1), 1)], -1)
        return up(joined).softmax(-1)[..., :-1].to(v.dtype) @ v

    return fn, (*(s.leaf(4, side(s) // 2, 64) for _ in range(3)), s.leaf(4, 1, 1))


@workload
def arcface(s: Size) -> Case:
    def fn(faces, centres, y):
        cosine = up(F.normalize(faces) @ F.normalize(centres).T)
        own = F.one_hot(y, len(centres)).bool()
        return F.cross_entropy(32 * torch.where(own, cosine - 0.35, cosine), y)

    return fn, (s.leaf(s.tokens, s.hidden), s.leaf(s.vocab, s.hidden), s.ids(s.vocab, s.tokens))


@workload
def transducer_joint(s: Size) -> Case:
    """RNN-T: every frame against every label, down to the two scores that its loss needs."""

    def fn(frames, labels, w, y):
        joint = torch.tanh(frames[:, :, None] + labels[:, None])
        scores = up(F.linear(joint, w)).log_softmax(-1)
        index = y[:, None, :, None].expand(-1, frames.size(1), -1, 1)
        return scores[..., 0], scores.gather(-1, index).squeeze(-1)

    units, length = s.vocab // 32, 32
    states = s.leaf(s.batch, s.seq, s.hidden), s.leaf(s.batch, length, s.hidden)
    return fn, (*states, s.weight(units, s.hidden), s.ids(units, s.batch, length))


@workload
def chamfer(s: Size) -> Case:
    def fn(x, y):
        distances = up(x[:, :, None] - y[:, None]).square().sum(-1)
        return distances.min(2).values.mean() + distances.min(1).values.mean()

    return fn, (s.leaf(4, side(s) // 2, 3), s.leaf(4, side(s) // 2, 3))


@workload
def sinkhorn_step(s: Size) -> Case:
    def fn(x, y, g):
        cost = up(squared_distances(x, y)) / 16
        f = -(g[None] - cost).logsumexp(1)
        return f, -(f[:, None] - cost).logsumexp(0)

    return fn, (s.data(side(s), 16), s.data(side(s), 16), s.data(side(s)))


@workload
def kmeans_step(s: Size) -> Case:
    def fn(points, centres):
        nearest, index = squared_distances(points, centres).min(1)
        return nearest, torch.zeros_like(centres).index_add(0, index, points)

    return fn, (s.data(s.vocab, s.hidden), s.data(s.tokens, s.hidden))


@workload
def outer_product_mean(s: Size) -> Case:
    """AlphaFold's update of residue pairs from an alignment."""

    def fn(a, b, w):
        outer = torch.einsum("sic,sjd->ijcd", a, b).flatten(-2) / len(a)
        return F.linear(outer, w)

    residues = side(s) // 32
    return fn, (s.leaf(16, residues, 32), s.leaf(16, residues, 32), s.weight(8, 1024))


@workload
def triangle_attention(s: Size) -> Case:
    """Attention within each row of a pair representation, biased by that representation."""

    def fn(q, k, v, bias):
        scores = torch.einsum("ihjd,ihkd->ihjk", q, k) / math.sqrt(q.size(-1)) + bias
        return up(scores).softmax(-1).to(v.dtype).square() @ v

    n = round((side(s) ** 2 / 4) ** (1 / 3))
    return fn, (*(s.leaf(n, 4, n, 4) for _ in range(3)), s.leaf(1, 4, n, n))


@workload
def pair_potential(s: Size) -> Case:
    """A learned energy of the distances between atoms, through a radial basis."""

    def fn(positions, centres, w):
        distance = (up(positions[:, None] - positions[None]).square().sum(-1) + 1e-3).sqrt()
        basis = torch.exp(-(distance[..., None] - centres).square()).to(w.dtype)
        return up(F.linear(basis, w).tanh()).sum((1, 2)).square().mean()

    return fn, (s.leaf(side(s) // 6, 3), s.data(32).abs(), s.weight(16, 32))
