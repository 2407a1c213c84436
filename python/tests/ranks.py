"""What test_distributed.py runs on each of two ranks."""

import copy
import functools
import sys

import models
import peft
import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from measure import peak_bytes, worst_error
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

import autochunk

LOGITS_BYTES = 16 * 40 * models.VOCAB * 4


def collectives(run):
    """As they are issued. Gloo's own events end on its threads, at times after the profile does."""
    with torch.profiler.profile() as profile:
        run()
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    return [event.name for event in events if event.name.startswith("c10d::")]


def whole(tensors):
    return [t.full_tensor() if isinstance(t, DTensor) else t for t in tensors]


def loss_outside(model, inputs):
    model.zero_grad()
    logits = model(inputs["input_ids"]).logits
    loss = F.cross_entropy(logits.flatten(0, 1), inputs["labels"].flatten())
    loss.backward()
    return [loss.detach(), *(p.grad for p in model.parameters())]


def compare(plain, fast, step=models.step):
    """The ranks have batches of different lengths."""
    torch.manual_seed(dist.get_rank())
    inputs = models.batch(rows=16, length=40 + 9 * dist.get_rank())
    fired = []
    for index, parameter in enumerate(p for p in fast.parameters() if p.requires_grad):
        parameter.register_post_accumulate_grad_hook(lambda _, i=index: fired.append(i))
    # DDP lays its buckets out anew after the first step.
    for _ in range(2):
        fired.clear()
        models.assert_same(whole(step(fast, inputs)), whole(step(plain, inputs)))
        assert sorted(fired) == list(range(index + 1))
    theirs = collectives(lambda: step(plain, inputs))
    assert theirs and collectives(lambda: step(fast, inputs)) == theirs
    assert peak_bytes(lambda: step(fast, inputs), "cpu") < LOGITS_BYTES, autochunk.reports()


def chunked(model):
    return autochunk.compile(model, drop=("logits",))


def ddp():
    # An adapter on the head fills a bucket, so DDP would split the graph within the head.
    config = peft.LoraConfig(r=48, target_modules=["lm_head", "q_proj"], init_lora_weights=False)
    model = peft.get_peft_model(models.build("llama"), config)

    def wrapped(inner):
        return DistributedDataParallel(inner, bucket_cap_mb=1)

    compare(wrapped(copy.deepcopy(model)), wrapped(chunked(copy.deepcopy(model))))
    compare(wrapped(copy.deepcopy(model)), chunked(wrapped(model)))


def fsdp():
    model = models.build("llama")

    def sharded(inner):
        fully_shard(inner.model.layers[0])
        return fully_shard(inner)

    compare(sharded(copy.deepcopy(model)), sharded(chunked(copy.deepcopy(model))))
    fast = chunked(sharded(copy.deepcopy(model)))
    fast.set_requires_gradient_sync(True)
    compare(sharded(model), fast)


def deferred(model):
    return autochunk.defer(copy.deepcopy(model))


def deferred_ddp():
    model = models.build("llama")
    for unused in (False, True):
        wrapped = functools.partial(DistributedDataParallel, find_unused_parameters=unused)
        compare(wrapped(copy.deepcopy(model)), wrapped(deferred(model)), loss_outside)


def deferred_fsdp():
    model = models.build("llama")
    for names in (["model.layers.0"], ["model.layers.0", "lm_head"]):

        def sharded(inner, names=names):
            for name in names:
                fully_shard(inner.get_submodule(name))
            return fully_shard(inner)

        compare(sharded(copy.deepcopy(model)), sharded(deferred(model)), loss_outside)
        compare(sharded(copy.deepcopy(model)), autochunk.defer(sharded(copy.deepcopy(model))))


def deferred_parallel_head():
    mesh, model = init_device_mesh("cpu", (2,)), models.build("llama", vocab_size=6008)
    plain, fast, inputs = copy.deepcopy(model), deferred(model), models.batch(rows=16)
    for each in (plain, fast):
        parallelize_module(each.lm_head, mesh, ColwiseParallel(output_layouts=Replicate()))
    with pytest.warns(autochunk.ChunkingWarning, match="DTensor"):
        models.assert_same(whole(loss_outside(fast, inputs)), whole(loss_outside(plain, inputs)))


def sharded_head():
    mesh = init_device_mesh("cpu", (2,))
    h, y = torch.randn(512, 8, requires_grad=True), torch.randint(4000, (512,))
    w = distribute_tensor(torch.randn(4000, 8), mesh, [Shard(0)]).requires_grad_()

    def loss(h, w, y):
        logits = F.linear(DTensor.from_local(h, mesh, [Replicate()]), w)
        return F.cross_entropy(logits.full_tensor(), y)

    def step(fn):
        value = fn(h, w, y)
        return whole([value.detach(), *torch.autograd.grad(value, [h, w])])

    fast = autochunk.compile(loss)
    assert worst_error(step(fast), step(loss)) < 1e-5
    theirs = collectives(lambda: step(loss))
    assert theirs and collectives(lambda: step(fast)) == theirs
    assert "collective" in [remark["code"] for remark in autochunk.reports()[-1].remarks], (
        autochunk.reports()[-1]
    )


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        torch.compiler.reset()
        globals()[name]()
        print(f"{name} passed on rank {dist.get_rank()}\n", end="", flush=True)
    dist.destroy_process_group()
