"""Choosing a tile shape, on a GPU that is made up."""

import dataclasses
from unittest import mock

import pytest
import torch

pytest.importorskip("triton")

from autochunk._kernels import _shapes, _tuning
from autochunk._kernels._source import TileShape

FIRST, RIVAL, SMALLER = (TileShape(64, columns, 64, 4, 3) for columns in (256, 128, 64))
OP = mock.Mock(outline="outline", updates=False, frame=lambda _: (1, 1 << 14, 1 << 14))


@dataclasses.dataclass(frozen=True)
class Built:
    tile: TileShape
    milliseconds: float
    spills: int


@pytest.fixture
def tune(monkeypatch, tmp_path):
    """Takes the time and the spills of each shape that fits. Returns the choice and the builds."""
    gpu = mock.Mock(shared_memory_per_multiprocessor=1 << 17)
    gpu.name = "made up"
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: gpu)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(_shapes, "candidates", lambda *_: [[FIRST, RIVAL], [SMALLER]])
    monkeypatch.setattr(_tuning, "sizes_of", lambda *_: ((), ()))
    monkeypatch.setattr(_tuning, "_milliseconds", lambda launch, _: launch.milliseconds)

    def tune(fitting):
        builds = []

        def built(_op, _tensors, _repeats, shape):
            builds.append(shape)
            return Built(shape, *fitting[shape]) if shape in fitting else None

        monkeypatch.setattr(_tuning, "_built", built)
        return _tuning.tuned(OP, [torch.empty(0)], []).tile, builds

    return tune


def test_the_faster_rival_wins_and_is_remembered(tune):
    fitting = {FIRST: (2, 0), RIVAL: (1, 0), SMALLER: (0.5, 0)}
    chosen, builds = tune(fitting)
    assert chosen == RIVAL and len(builds) == 2
    assert tune(fitting) == (RIVAL, [RIVAL])


@pytest.mark.parametrize(("milliseconds", "wanted"), [(0.5, SMALLER), (3, RIVAL)])
def test_spills_call_for_another_round(tune, milliseconds, wanted):
    chosen, builds = tune({FIRST: (2, 0), RIVAL: (1, 500), SMALLER: (milliseconds, 0)})
    assert chosen == wanted and len(builds) == 3


def test_what_is_compiled_ahead_is_what_the_first_call_asks_for(tune, monkeypatch):
    def ahead():
        shapes = []
        with mock.patch.object(_tuning.POOL, "submit", lambda _, shape: shapes.append(shape)):
            _tuning.compile_ahead(OP, [torch.empty(0, device="meta")], [])
        return shapes

    assert ahead() == [FIRST, RIVAL]
    tune({FIRST: (2, 0), RIVAL: (1, 500), SMALLER: (0.5, 0)})
    assert ahead() == [SMALLER]


def test_a_choice_is_kept_in_inductors_cache(tune, monkeypatch, tmp_path):
    monkeypatch.delenv("TRITON_CACHE_DIR")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    tune({FIRST: (2, 0)})
    assert len(list(tmp_path.glob("triton/0/*/tile_shape"))) == 1


def test_the_smallest_is_the_last_resort(tune):
    assert tune({_shapes.SMALLEST: (9, 0)})[0] == _shapes.SMALLEST
