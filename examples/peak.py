"""Measures peak memory for the examples."""

import contextlib
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def peak_mib(device: torch.device, into: list[float]) -> Iterator[None]:
    """Appends the most MiB that were allocated within the context at one time."""
    if device.type == "cuda":
        before = torch.cuda.memory_allocated(device)
        torch.cuda.reset_peak_memory_stats(device)
        yield
        into.append((torch.cuda.max_memory_allocated(device) - before) / 2**20)
        return
    with torch.profiler.profile(profile_memory=True) as profile:
        yield
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    live = peak = 0
    for event in sorted(events, key=lambda e: e.start_ns()):
        live += event.nbytes()
        peak = max(peak, live)
    into.append(peak / 2**20)
