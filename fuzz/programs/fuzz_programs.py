"""Checks random PyTorch programs, and prints those with faults."""

import argparse
import collections
import dataclasses
import faulthandler
import functools
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait

import check_program
import check_script
from check_program import Finding, Verdict
from random_program import Program
from random_script import Script

Draw = Callable[[int], Program | Script]

_PATIENCE_SECONDS = 300


def _serve(draw: Draw, parent: Connection) -> None:
    faulthandler.enable()
    for seed in iter(parent.recv, None):
        faulthandler.dump_traceback_later(_PATIENCE_SECONDS, exit=True)
        case = draw(seed)
        parent.send((check_script if isinstance(case, Script) else check_program).check(case))


def _verdicts(
    seeds: Sequence[int], draw: Draw, jobs: int, seconds: float
) -> Iterator[tuple[int, Verdict]]:
    """Child processes do the checking, since a fault may end a process."""
    context = multiprocessing.get_context("spawn")
    waiting = collections.deque(seeds)
    running: dict[Connection, int] = {}
    deadline = time.monotonic() + seconds

    def hand_next_seed(child: Connection) -> None:
        if time.monotonic() > deadline:
            waiting.clear()
        if waiting:
            running[child] = waiting.popleft()
        child.send(running.get(child))

    while waiting or running:
        while waiting and len(running) < jobs:
            ours, theirs = context.Pipe()
            context.Process(target=_serve, args=(draw, theirs)).start()
            theirs.close()
            hand_next_seed(ours)
        for child in wait(list(running)):
            seed = running.pop(child)
            try:
                verdict = child.recv()
                hand_next_seed(child)
            except EOFError:
                verdict = Verdict(Finding.FAULT, draw(seed).route, "it crashed or hung")
            yield seed, verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start none after this")
    parser.add_argument(
        "--route",
        choices=["export", "compile", "recompute", "defer"],
        help="by default, the first two",
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="also print what was not compared")
    options = parser.parse_args()

    os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    draw = functools.partial(check_program.program_of, route=options.route, device=options.device)
    if options.route == "defer":
        draw = functools.partial(check_script.script_of, device=options.device)
    counts: dict[str, collections.Counter[Finding]] = collections.defaultdict(collections.Counter)
    seeds = range(options.seed, options.seed + options.count)
    for seed, verdict in _verdicts(seeds, draw, options.jobs, options.seconds):
        counts[verdict.route][verdict.finding] += 1
        if verdict.finding is Finding.FAULT or (options.verbose and verdict.detail):
            fields = dataclasses.asdict(draw(seed))
            source = fields.pop("source")
            title = f"seed {seed}: {verdict.finding.name.lower()} {verdict.detail}"
            print(title, fields, source, sep="\n", flush=True)
    for route, found in sorted(counts.items()):
        parts = ", ".join(
            f"{found[finding]} {finding.value}"
            for finding in Finding
            if found[finding] or finding is Finding.FAULT
        )
        print(f"{found.total()} programs through {route}: {parts}")
    return int(any(found[Finding.FAULT] for found in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
