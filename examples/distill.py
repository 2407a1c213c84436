"""Distils one language model into another with TRL's GKDTrainer, as it is and with one line added.

The trainer reads both models' logits, and computes its loss from them.

pip install trl
python examples/distill.py --student distilbert/distilgpt2 --teacher openai-community/gpt2
"""

import argparse
import tempfile

import datasets
import torch
import transformers
from trainers import passages, results, show
from trl.experimental.gkd import GKDConfig, GKDTrainer

import autochunk


def train(options: argparse.Namespace, chunks: bool, directory: str) -> dict[str, str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.student)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    student, teacher = (
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        for name in (options.student, options.teacher)
    )

    if chunks:
        student, teacher = autochunk.defer(student), autochunk.defer(teacher)  # The added line.

    arguments = GKDConfig(
        directory,
        max_steps=options.steps,
        per_device_train_batch_size=options.batch,
        lmbda=0,  # Learn on the given text, not on what the student generates.
        bf16=False,
        logging_steps=1,
        save_strategy="no",
        dataloader_pin_memory=False,
        disable_tqdm=True,
    )
    data = passages(tokenizer, options.length, options.batch * options.steps)
    trainer = GKDTrainer(
        student,
        teacher,
        arguments,
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=datasets.Dataset.from_list(data),
        processing_class=tokenizer,
    )
    return results(trainer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--student", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--teacher", default="openai-community/gpt2", help="the same")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=256, help="of the longest passage")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        show(train(options, False, scratch), train(options, True, scratch))


if __name__ == "__main__":
    main()
