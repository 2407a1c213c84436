"""Checks random PyTorch programs, each in a process of its own, and prints those with faults."""

import argparse
import collections
import dataclasses
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait

import torch
from check_program import Finding, Verdict, check, program_of


def _child(seed: int, route: str | None, answer: Connection) -> None:
    answer.send(check(program_of(seed, route)))


def _verdicts(seeds: Sequence[int], route: str | None, jobs: int) -> Iterator[tuple[int, Verdict]]:
    context = multiprocessing.get_context("fork")
    waiting = collections.deque(seeds)
    running = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            seed = waiting.popleft()
            ours, theirs = context.Pipe(duplex=False)
            child = context.Process(target=_child, args=(seed, route, theirs))
            child.start()
            theirs.close()
            running[ours] = seed, child
        for ready in wait(list(running)):
            seed, child = running.pop(ready)
            child.join()
            if child.exitcode == 0:
                yield seed, ready.recv()
            else:
                detail = f"the process ended with status {child.exitcode}"
                yield seed, Verdict(Finding.FAULT, program_of(seed, route).route, detail)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--route", choices=["export", "compile"], help="by default, both")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="also print what was not compared")
    options = parser.parse_args()

    # A forked process has no threads. What PyTorch sets up on first use is set up once, here.
    torch.set_num_threads(1)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch._inductor.config.compile_threads = 1
    for route in [options.route] if options.route else ["export", "compile"]:
        check(program_of(0, route))

    counts: dict[str, collections.Counter[Finding]] = collections.defaultdict(collections.Counter)
    shown = {Finding.FAULT, *([Finding.NOT_OURS, Finding.ILL_CONDITIONED] * options.verbose)}
    seeds = range(options.seed, options.seed + options.count)
    for seed, verdict in _verdicts(seeds, options.route, options.jobs):
        counts[verdict.route][verdict.finding] += 1
        if verdict.finding in shown:
            fields = dataclasses.asdict(program_of(seed, options.route))
            source = fields.pop("source")
            title = f"seed {seed}: {verdict.finding.name.lower()} {verdict.detail}"
            print(title, fields, source, sep="\n", flush=True)
    for route, found in sorted(counts.items()):
        parts = ", ".join(f"{found[finding]} {finding.value}" for finding in Finding)
        print(f"{found.total()} programs through {route}: {parts}")
    return int(any(found[Finding.FAULT] for found in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
