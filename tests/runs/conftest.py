import shutil

import pytest

import lirpg
from lirpg.runs.folder import RunFolder
from tests.tools import LIRPG, tiny


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    return lirpg.train(tiny(LIRPG, run_dir=tmp_path_factory.mktemp("run"), total_steps=96)).path


@pytest.fixture
def run(original, tmp_path):
    return RunFolder(shutil.copytree(original, tmp_path / "run"))
