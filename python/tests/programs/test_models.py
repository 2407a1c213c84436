import models
import peft
import pytest
import torch

import autochunk


@pytest.mark.parametrize("family", models.FAMILIES)
@pytest.mark.unfused
def test_family(family):
    models.assert_same_in_less_memory(models.build(family), models.batch())


@pytest.mark.parametrize("target", ["q_proj", "lm_head"])
def test_lora(target):
    config = peft.LoraConfig(
        r=4, target_modules=[target], init_lora_weights=False, task_type="CAUSAL_LM"
    )
    model = peft.get_peft_model(models.build("llama"), config)
    models.assert_same_in_less_memory(model, models.batch())


@pytest.mark.unfused
def test_logits_are_dropped_although_the_graph_breaks_in_a_layer():
    model = models.build("llama")
    model.model.layers[0].register_forward_pre_hook(torch.compiler.disable(lambda *_: None))
    models.assert_same_in_less_memory(model, models.batch())


@pytest.mark.unfused
def test_a_compiled_model_can_be_given_adapters():
    model, inputs = models.build("llama"), models.batch()
    config = peft.LoraConfig(r=4, target_modules=["q_proj"], init_lora_weights=False)
    fast = peft.get_peft_model(autochunk.compile(model, drop=("logits",)), config)
    models.assert_same(models.step(fast, inputs), models.step(model, inputs))
    assert fast(**inputs).logits is None and autochunk.reports()[-1].regions


def test_the_head_of_a_deep_model_with_checkpoints_is_chunked():
    """Its residual stream is one long region, which must not hide what the head saves."""
    sizes = {"hidden_size": 64, "intermediate_size": 256, "head_dim": 32, "vocab_size": 3001}
    model = models.build("llama", num_hidden_layers=12, **sizes)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    ids = torch.randint(3001, (1, 2048))
    report = autochunk.explain(model, drop=("logits",), input_ids=ids, labels=ids)
    assert report.peak_after < 0.7 * report.peak_before
