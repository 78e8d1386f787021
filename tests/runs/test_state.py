import numpy as np
import pytest
import torch

from lirpg import seeding
from lirpg.runs import checkpoint
from lirpg.runs.folder import RunFolder


@pytest.mark.parametrize("value", [b"", {b"": [b"", b"a"]}, {b""}, np.bytes_(), -(2**3000), 1j])
def test_what_saves_also_loads(value, tmp_path):
    checkpoint.save(RunFolder(tmp_path), {"value": value})
    assert checkpoint.load(RunFolder(tmp_path))["value"] == value


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cudas_generator_is_seeded_and_saved(tmp_path):
    def draw():
        return torch.rand(3, device="cuda").tolist()

    draw()
    seeding.seed_globals(1)
    first = draw()
    checkpoint.save(RunFolder(tmp_path), {"streams": seeding.global_state()})
    second = draw()
    seeding.set_global_state(checkpoint.load(RunFolder(tmp_path))["streams"])
    assert draw() == second != first
    seeding.seed_globals(1)
    assert draw() == first
