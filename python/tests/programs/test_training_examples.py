import subprocess
import sys

import models
import pytest
import torch
import transformers
from support import ROOT


def run(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "ChunkingWarning" not in done.stderr, done.stderr
    return done.stdout.splitlines()


def test_finetune(tmp_path):
    start = models.build("llama")
    start.save_pretrained(tmp_path / "start")
    transformers.ByT5Tokenizer().save_pretrained(tmp_path / "start")
    lines = run(
        "finetune.py",
        "--model",
        tmp_path / "start",
        "--output",
        tmp_path / "end",
        "--steps=3",
        "--length=96",
    )
    rows = {line[:20].strip(): line[20:].split() for line in lines}
    plain, chunked = map(float, rows.pop("peak MiB of a step"))
    assert chunked < plain / 3
    assert len(set(rows["generated"])) == 1
    for name in ("loss at step 1", "loss at step 2", "loss at step 3", "evaluation loss"):
        assert float(rows[name][1]) == pytest.approx(float(rows[name][0]), abs=2e-4)

    end, problems = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "end", output_loading_info=True
    )
    assert type(end) is type(start) and not any(problems.values())
    assert not torch.equal(end.lm_head.weight, start.lm_head.weight)


def test_dpo():
    plain, chunked = (line.split() for line in run("dpo.py"))
    assert float(chunked[2]) < float(plain[2]) / 5
    losses = list(map(float, chunked[5:]))
    assert losses == pytest.approx(list(map(float, plain[5:])), abs=2e-4) and losses[-1] < losses[0]
