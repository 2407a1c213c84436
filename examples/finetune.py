"""Fine-tunes a language model with transformers.Trainer, as it is and with one line added.

pip install transformers accelerate
python examples/finetune.py --model distilbert/distilgpt2
"""

import argparse
import tempfile

import torch
import transformers
from trainers import passages, results, show

import autochunk


def train(options: argparse.Namespace, chunks: bool, directory: str) -> dict[str, str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)

    if chunks:
        model = autochunk.defer(model)  # The added line.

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
    trainer = transformers.Trainer(
        model,
        arguments,
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=data[2 * options.batch :],
        eval_dataset=data[: 2 * options.batch],
        processing_class=tokenizer,
    )
    result = results(trainer)
    result["evaluation loss"] = f"{trainer.evaluate()['eval_loss']:.4f}"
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
    show(plain, chunked)


if __name__ == "__main__":
    main()
