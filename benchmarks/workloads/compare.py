#!/usr/bin/env python3
"""Measures autochunk beside its peers on a GPU, and draws memory against time.

    pip install liger-kernel cut-cross-entropy matplotlib
    compare.py --plot peers.svg > peers.jsonl
    compare.py --plot peers.svg --rows peers.jsonl     draws it again

Each peer's peak on linear_ce is also given to autochunk as its budget.
"""

import argparse
import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
import zoo  # noqa: F401  Registers the workloads.
from measure import measure

BASELINES = ["eager", "compile"]
PEERS = ["upstream:16", "upstream:64", "liger", "cce", "cce_unfiltered"]
if hasattr(F, "linear_cross_entropy"):
    PEERS.append("torch_fused")
RIVALS = {
    **dict.fromkeys(["dpo", "grpo", "distill_jsd"], "liger"),
    **dict.fromkeys(["attention_infer", "attention_train"], "flex"),
}
OURS, THEIRS = "#1a73e8", "#5f6368"
STYLES = {  # A label and a marker.
    "eager": ("eager", "x"),
    "compile": ("torch.compile", "s"),
    "upstream:16": ("PyTorch's chunker, 16", "^"),
    "upstream:64": ("PyTorch's chunker, 64", "v"),
    "liger": ("Liger", "D"),
    "cce": ("CCE", "P"),
    "cce_unfiltered": ("CCE, unfiltered", "h"),
    "torch_fused": ("F.linear_cross_entropy", "<"),
    "flex": ("FlexAttention", ">"),
    "native": ("autochunk, native", "*"),
}


def linear_ce(size: str, repeats: int) -> list[dict]:
    # Once to learn the peers' peaks, and then with all engines interleaved.
    peaks = {row.get("peak") for row in measure("linear_ce", size, PEERS, 1)} - {None}
    budgets = sorted({f"budget:{math.floor(peak)}" for peak in peaks})
    return measure(
        "linear_ce", size, [*BASELINES, *PEERS, "autochunk", "native", *budgets], repeats
    )


def draw_panel(axes, rows: list[dict]) -> None:
    ours = sorted((row["peak"], row["ms"]) for row in rows if row["engine"] not in STYLES)
    axes.plot(*zip(*ours, strict=True), "o-", color=OURS, label="autochunk")
    for row in rows:
        if row["engine"] in STYLES:
            label, marker = STYLES[row["engine"]]
            color = OURS if row["engine"] == "native" else THEIRS
            axes.plot(row["peak"], row["ms"], marker, color=color, label=label, fillstyle="none")
    axes.set(xscale="log", xlabel="peak MiB", ylabel="ms for a step", ylim=(0, None))
    axes.set_xlim(left=min(axes.get_xlim()[0], 900))  # Within one decade, the labels overlap.
    axes.set_title(f"{rows[0]['workload']}, size {rows[0]['size']}")
    axes.grid(alpha=0.25)
    axes.legend(fontsize=7)


def draw(rows: list[dict], path: Path) -> None:
    from matplotlib import pyplot

    panels: dict[tuple[str, str], list[dict]] = {}
    for row in rows:
        if "ms" in row:
            panels.setdefault((row["workload"], row["size"]), []).append(row)
    pyplot.rcParams["svg.fonttype"] = "none"
    lines = math.ceil(len(panels) / 3)
    figure, grid = pyplot.subplots(lines, 3, figsize=(12, 3.6 * lines), layout="constrained")
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes, panel in zip(grid.flat, panels.values(), strict=False):
        draw_panel(axes, panel)
    figure.savefig(
        path, metadata={"Creator": None, "Date": None} if path.suffix == ".svg" else None
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--plot", type=Path, required=True)
    parser.add_argument("--rows", type=Path, help="an earlier run's output")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    if options.rows:
        return draw(
            [json.loads(line) for line in options.rows.read_text().splitlines()], options.plot
        )
    if not torch.cuda.is_available():
        raise SystemExit("compare.py needs a GPU; measure.py also runs on a CPU")
    rows = []

    def report(new: list[dict]) -> None:
        rows.extend(new)
        print(*map(json.dumps, new), sep="\n", flush=True)

    for size in ("gpt2", "llama", "llama8b"):
        report(linear_ce(size, options.repeats))
    for name, rival in RIVALS.items():
        report(measure(name, "gpt2", [*BASELINES, rival, "autochunk"], options.repeats))
    draw(rows, options.plot)


if __name__ == "__main__":
    main()
