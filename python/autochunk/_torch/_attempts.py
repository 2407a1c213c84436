"""Has Dynamo trace the function at hand again, with another of its options."""

from typing import Any, NoReturn

import torch
import torch._dynamo

# An option, and the value that is not its usual one.
Change = tuple[str, bool]
THROUGH_MASKS: Change = ("capture_dynamic_output_shape_ops", True)
FIXED_SIZES: Change = ("automatic_dynamic_shapes", False)


def usual_options() -> dict[str, Any]:
    """To set back after a call, since an attempt may have left them changed."""
    return {name: getattr(torch._dynamo.config, name) for name, _ in (THROUGH_MASKS, FIXED_SIZES)}


def is_restart(error: Exception) -> bool:
    return isinstance(error, torch._dynamo.exc.RestartAnalysis | torch._dynamo.exc.SkipFrame)


class Attempt:
    """For a backend to use, while Dynamo waits for it."""

    def __init__(self) -> None:
        from torch._dynamo.symbolic_convert import InstructionTranslator

        # This alone lasts from one attempt to the next.
        self._log: Any = InstructionTranslator.current_tx().speculation_log
        self._tried: dict[Change, bool] = vars(self._log).setdefault("autochunk_tried", {})

    def is_new_to(self, change: Change) -> bool:
        name, value = change
        return change not in self._tried and getattr(torch._dynamo.config, name) != value

    def has(self, change: Change) -> bool:
        return self._tried.get(change, False)

    def end_tracing(self) -> None:
        """Other functions are traced as usual."""
        for name, value in self._tried:
            setattr(torch._dynamo.config, name, not value)

    def resume_tracing(self) -> None:
        for (name, value), is_on in self._tried.items():
            setattr(torch._dynamo.config, name, value == is_on)

    def start_again(self, change: Change, is_on: bool = True) -> NoReturn:
        self._tried[change] = is_on
        self._log.clear()
        self.resume_tracing()
        # The one kind that Dynamo takes from a backend.
        raise torch._dynamo.exc.TensorifyScalarRestartAnalysis
