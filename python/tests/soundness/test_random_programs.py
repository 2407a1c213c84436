"""A few of the programs that `./dev fuzz` runs thousands of."""

import pytest
from check_program import Finding, check, program_of


@pytest.mark.parametrize(
    "route, seeds",
    [
        ("export", range(15)),
        ("export", range(15, 30)),
        ("compile", range(4)),
        ("recompute", range(2)),
    ],
)
def test_random_programs_agree_with_eager(route, seeds):
    verdicts = {seed: check(program_of(seed, route)) for seed in seeds}
    assert not {seed: v.detail for seed, v in verdicts.items() if v.finding is Finding.FAULT}
    assert 3 * sum(v.finding is Finding.RIGHT for v in verdicts.values()) >= len(seeds)
