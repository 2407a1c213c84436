"""What the examples that use a Hugging Face trainer share."""

import contextlib
import random
from pydoc_data.topics import topics
from typing import Any

import transformers
from peak import peak_mib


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


def results(trainer: transformers.Trainer) -> dict[str, str]:
    """Trains, and gives the losses and the peak."""
    peak = PeakOfLastStep()
    trainer.add_callback(peak)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    rows = {f"loss at step {step}": f"{loss:.4f}" for step, loss in enumerate(losses, 1)}
    return rows | {"peak MiB of a step": f"{peak.peaks[0]:.1f}"}


def show(plain: dict[str, str], chunked: dict[str, str]) -> None:
    print(f"{'':20}{'plain':>24}{'autochunk':>24}")
    for name in plain:
        print(f"{name:20}{plain[name]:>24}{chunked[name]:>24}")
