"""Metrics for wandb. The run folder is the record, so a failure here never stops training."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lirpg.config import Config, flatten, group_name
from lirpg.errors import describe, notify

ENDED_WELL = "finished", "stopped"
_QUIET: dict[str, Any] = {"console": "off", "quiet": True}


def mode(config: Config) -> str:
    under_agent = "online" if os.environ.get("WANDB_SWEEP_ID") else "disabled"
    return config.wandb.mode or os.environ.get("WANDB_MODE", "").lower() or under_agent


class WandbSink:
    def __init__(self, config: Config, folder: Path, address: dict[str, Any] | None) -> None:
        """`address` says where an earlier leg logged, so that a resumed run stays one run."""
        self.run: Any = None
        # A member that goes on alone must not write its numbers over its population's means.
        self.address = None if address and address.get("shared") else address
        if mode(config) != "disabled":
            self._attempt(lambda: self._start(config, folder))

    def _start(self, config: Config, folder: Path) -> None:
        if mode(config) != "online":  # its crash reports go to another host, even offline
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        settings, plain = config.wandb, config.model_dump(exclude={"run_dir"})
        chosen: Any = mode(config)
        # An explicit key beats wandb's variable, which beats our default.
        variable = os.environ.get
        project = settings.project or variable("WANDB_PROJECT") or "lirpg"
        where: dict[str, Any] = {
            "project": None if variable("WANDB_SWEEP_ID") else project,
            "entity": settings.entity,
        }
        if self.address:
            where = self.address | {"resume": "allow", "allow_val_change": True}
        self.run = wandb.init(
            mode=chosen,
            # wandb's service may have started in another folder, and would then write nothing.
            dir=os.path.abspath(variable("WANDB_DIR") or folder),
            **where,
            group=settings.group or variable("WANDB_RUN_GROUP") or group_name(plain),
            name=settings.name,
            tags=settings.tags or None,
            # An agent sets dotted keys, and nested ones would stand beside them as duplicates.
            config=flatten(plain),
            reinit="create_new",
            settings=wandb.Settings(
                **{k: v for k, v in _QUIET.items() if not variable(f"WANDB_{k.upper()}")}
            ),
        )
        self.address = {
            key: getattr(self.run, key, None) or None for key in ("id", "project", "entity")
        }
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

    def close(self, status: str) -> None:
        if self.run is not None:
            self._attempt(lambda: self.run.finish(exit_code=int(status not in ENDED_WELL)))
