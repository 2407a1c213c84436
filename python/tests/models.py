"""Small random models of the families that people train, and a check of one step on them."""

import torch
import transformers
from measure import peak_bytes, worst_error

import autochunk

VOCAB = 6007
_DECODER = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
}
_FAMILIES = {
    "llama": ("LlamaForCausalLM", _DECODER),
    "qwen3": ("Qwen3ForCausalLM", _DECODER | {"tie_word_embeddings": True}),
    "gemma2": ("Gemma2ForCausalLM", _DECODER | {"final_logit_softcapping": 0.1}),
    "mixtral": (
        "MixtralForCausalLM",
        _DECODER
        | {"num_local_experts": 4, "output_router_logits": True, "router_aux_loss_coef": 0.5},
    ),
    "bert": (
        "BertForMaskedLM",
        _DECODER | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
    ),
    "t5": (
        "T5ForConditionalGeneration",
        {
            "d_model": 16,
            "d_kv": 8,
            "d_ff": 32,
            "num_layers": 1,
            "num_heads": 2,
            "dropout_rate": 0.0,
            "decoder_start_token_id": 0,
        },
    ),
}
FAMILIES = list(_FAMILIES)


def build(family, **changes):
    name, sizes = _FAMILIES[family]
    kind = getattr(transformers, name)
    return kind(
        kind.config_class(use_cache=False, **{"vocab_size": VOCAB} | sizes | changes)
    ).train()


def batch(rows=4, length=48):
    """Padded on the right."""
    ids = torch.randint(3, VOCAB, (rows, length))
    mask = torch.arange(length) < torch.randint(length // 2, length + 1, (rows, 1))
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}


def step(model, inputs):
    """The loss and each gradient."""
    model.zero_grad()
    loss = model(**inputs).loss
    loss.backward()
    return [loss.detach(), *(p.grad for p in model.parameters() if p.requires_grad)]


def assert_same(got, want, tolerance=1e-4):
    """Gradients are taken together, since some are zero but for rounding."""
    pair = [[each[0], torch.cat([g.flatten() for g in each[1:]])] for each in (got, want)]
    assert worst_error(*pair) < tolerance


def assert_same_in_less_memory(model, inputs):
    fast = autochunk.compile(model, drop=("logits",))
    assert_same(step(fast, inputs), step(model, inputs))
    logits_bytes = inputs["labels"].numel() * VOCAB * 4
    peaks = [peak_bytes(lambda m=m: step(m, inputs), "cpu") for m in (fast, model)]
    assert peaks[0] < logits_bytes < peaks[1], autochunk.reports()[-1]
