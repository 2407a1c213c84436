"""Fine-tunes a language model with transformers.Trainer, as it is and with one line added.

pip install transformers accelerate
python examples/finetune.py --model distilbert/distilgpt2
"""

import argparse
import contextlib
import random
import tempfile
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from peak import peak_mib

import autochunk


def passages(tokenizer: Any, longest: int, count: int) -> list[dict[str, list[int]]]:
    """Pieces of Python's manual, of many lengths."""
    choose, text = random.Random(0), " ".join(" ".join(topics.values()).split())
    starts = [choose.randrange(len(text) // 2) for _ in range(count)]
    pieces = [
        tokenizer(text[start : start + 6 * longest], verbose=False).input_ids for start in starts
    ]
    return [{"input_ids": ids[: choose.randint(longest // 4, longest)]} for ids in pieces]


class PeakOfLastStep(transformers.TrainerCallback):
    """From the first micro-batch's forward pass to the last one's backward pass."""

    def __init__(self) -> None:
        self.peaks: list[float] = []
        self._measuring = contextlib.ExitStack()

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == state.max_steps - 1:
            self._measuring.enter_context(peak_mib(args.device, self.peaks))

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._measuring.close()


def train(options: argparse.Namespace, chunks: bool, directory: str) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    # Compiled code draws other random numbers, so with dropout the curves could not be compared.
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0

    if chunks:
        model = autochunk.compile(model, drop=("logits",))  # The added line.

    arguments = transformers.TrainingArguments(
        directory,
        max_steps=options.steps,
        per_device_train_batch_size=options.batch,
        per_device_eval_batch_size=options.batch,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        logging_steps=1,
        save_strategy="no",
        dataloader_pin_memory=False,
        disable_tqdm=True,
    )
    data = passages(tokenizer, options.length, options.batch * (2 * options.steps + 2))
    peak = PeakOfLastStep()
    trainer = transformers.Trainer(
        model,
        arguments,
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=data[2 * options.batch :],
        eval_dataset=data[: 2 * options.batch],
        processing_class=tokenizer,
        callbacks=[peak],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    result = {f"loss at step {step}": f"{loss:.4f}" for step, loss in enumerate(losses, 1)}
    result["evaluation loss"] = f"{trainer.evaluate()['eval_loss']:.4f}"
    result["peak MiB of a step"] = f"{peak.peaks[0]:.1f}"
    trainer.save_model()
    prompt = torch.tensor([data[0]["input_ids"][:8]], device=model.device)
    tokens = model.generate(
        prompt, max_new_tokens=4, do_sample=False, pad_token_id=tokenizer.pad_token_id
    )
    result["generated"] = ",".join(map(str, tokens[0, 8:].tolist()))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=512, help="of the longest passage")
    parser.add_argument("--output", help="a folder for the model that autochunk has trained")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        plain = train(options, False, scratch)
        chunked = train(options, True, options.output or scratch)
    print(f"{'':20}{'plain':>24}{'autochunk':>24}")
    for name in plain:
        print(f"{name:20}{plain[name]:>24}{chunked[name]:>24}")


if __name__ == "__main__":
    main()
