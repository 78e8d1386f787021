"""Metrics for wandb. The run folder is the record, so a failure here never stops training."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lirpg.config import Config, flatten, group_name
from lirpg.errors import describe, notify


def mode(config: Config) -> str:
    under_agent = "online" if os.environ.get("WANDB_SWEEP_ID") else "disabled"
    return config.wandb.mode or os.environ.get("WANDB_MODE", "").lower() or under_agent


class WandbSink:
    def __init__(self, config: Config, folder: Path) -> None:
        self.run: Any = None
        if mode(config) != "disabled":
            self._attempt(lambda: self._start(config, folder))

    def _start(self, config: Config, folder: Path) -> None:
        if mode(config) != "online":  # its crash reports go to another host, even offline
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        settings, plain = config.wandb, config.model_dump(exclude={"run_dir"})
        chosen: Any = mode(config)
        self.run = wandb.init(
            mode=chosen,
            dir=folder,
            project=None if os.environ.get("WANDB_SWEEP_ID") else settings.project,
            entity=settings.entity,
            group=settings.group or group_name(plain),
            name=settings.name,
            tags=settings.tags,
            # An agent sets dotted keys, and nested ones would stand beside them as duplicates.
            config=flatten(plain),
            reinit="create_new",
            settings=wandb.Settings(console="off", quiet=True),
        )
        # wandb drops a row whose own step is below the last, as it is after a resume.
        self.run.define_metric("*", step_metric="step")

    def _attempt(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except Exception as error:
            self.run = None
            notify(f"wandb failed ({describe(error)}); training goes on, and logs to its folder")

    def log(self, metrics: dict[str, float]) -> None:
        if self.run is not None:
            self._attempt(lambda: self.run.log(dict(metrics)))

    def close(self, failed: bool) -> None:
        if self.run is not None:
            self._attempt(lambda: self.run.finish(exit_code=int(failed)))
