import os
import signal
from contextlib import suppress

import pytest
import torch
from hypothesis import settings

# Its import closes every logging handler, and absl's would take pytest's captured stream with it.
with suppress(ImportError):
    import submitit  # noqa: F401

os.environ["WANDB_ERROR_REPORTING"] = "false"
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
