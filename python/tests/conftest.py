import pytest
import torch
from support import FAULTY


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    # The same plans on any machine.
    monkeypatch.setenv("AUTOCHUNK_DEVICE_PROFILE", "threads=2")
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def plant(monkeypatch):
    """Puts a core with a fault, such as "aten.exp:wrong", in the place of the real one."""

    def plant(fault):
        monkeypatch.setenv("AUTOCHUNK_BINARY", str(FAULTY))
        monkeypatch.setenv("PLANTED_FAULT", fault)

    return plant
