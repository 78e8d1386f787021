import gc
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from lirpg.compilation.cache import folder

# Its import closes every logging handler, and absl's would take pytest's captured stream with it.
with suppress(ImportError):
    import submitit  # noqa: F401

os.environ["WANDB_ERROR_REPORTING"] = "false"
_PATHS = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, and the commands that we interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the same, for tests that are run under `nohup`
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def no_wandb_from_outside(monkeypatch):
    for name in ("WANDB_MODE", "WANDB_SWEEP_ID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    """Drawing it is most of a tiny run's time. Shared fixtures and subprocesses still do."""
    monkeypatch.setattr("lirpg.runs.curve.draw", lambda *_: None)


@pytest.fixture
def quick_build(monkeypatch):
    """Optimising torch's C++ around the kernels is half of a build, and changes no number.

    Nor does torch need to try the compiler on each of the CPU's sets of instructions first.
    """
    from torch._inductor import config

    monkeypatch.setenv("LIRPG_CACHE_DIR", str(folder() / "tests"))
    with config.patch({"aot_inductor.compile_wrapper_opt_level": "O0", "cpp.vec_isa_ok": True}):
        yield


def pytest_collection_finish():
    """Or the collector walks all that torch imported, many times for each traced graph."""
    gc.freeze()
    gc.set_threshold(50_000)
