"""All that can be refused is refused here, before a run's folder changes."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lirpg import seeding, streams
from lirpg.agent.agent import saved_reward
from lirpg.config import Config
from lirpg.config import loading as configs
from lirpg.config.references import no_imports_from, resolve
from lirpg.envs.collector import Collector
from lirpg.envs.factory import probe
from lirpg.envs.replay import check_fits
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe, notify, require
from lirpg.learners.base import Example, Learner
from lirpg.learners.building import build, compile_all, rehearse, worth_compiling
from lirpg.runs import checkpoint, identity, logs
from lirpg.runs.folder import RunFolder
from lirpg.runs.opening import open_run, verify
from lirpg.training.loop import Callback, Loop, drive


@dataclass(frozen=True)
class Run:
    path: Path
    summary: dict[str, Any]

    def __str__(self) -> str:
        score = self.summary["final_return"]
        result = "no finished episode" if score is None else f"final return {score:.1f}"
        return f"{self.summary['status']} at {self.summary['steps']:,} steps, {result}: {self.path}"


def train(config: Config, callback: Callback | None = None) -> Run:
    """Train in a new run folder. `callback(metrics)` is called at each log point."""
    config = _checked(config)
    if config.run_dir:
        RunFolder(config.run_dir).refuse_if_used()
    with isolated(config):
        learner, examples = prepare(config)
        _warn(config)
        # The environments come first, so that no subprocess inherits the folder's lock.
        with closing(Collector(config, learner.spaces)) as collector:
            compiled = worth_compiling(config) and compile_all(examples, config.compile is True)
            del examples
            folder = RunFolder.create(config)
            with folder.locked():
                folder.refuse_if_used()
                drive(Loop(folder, learner, collector, compiled, callback), saved=None)
                return Run(folder.path, folder.read_summary())


def resume(
    run: str | os.PathLike[str], total_steps: int | None = None, callback: Callback | None = None
) -> Run:
    """Go on from a run's last checkpoint. `total_steps` moves its end."""
    folder = RunFolder.existing(run)
    config, summary, saved = _stored(folder)
    planned = summary.get("total_steps", config.total_steps)
    if total_steps is not None:
        config = config.model_copy(update={"total_steps": total_steps})
    config = _checked(config)
    steps = saved["learner"]["steps"] if saved else 0
    if config.total_steps < min(steps, planned):
        raise UsageError(f"the run is already at step {steps:,}. Set total_steps above that.")
    if summary.get("status") == "finished" and steps >= config.total_steps:
        if damage := identity.damage(folder):
            raise UsageError(f"{folder.path} is damaged: {damage}. Restore it from a copy.")
        notify("the run has finished; a larger total_steps would extend it")
        return Run(folder.path, summary)
    if saved:
        logs.check(folder, saved["logs"])
    else:
        notify("there is no checkpoint, so the run starts again from step 0")
    with isolated(config):
        with no_imports_from(folder.path):
            learner = learner_for(config, saved)
            if saved:  # now, because buffers and frozen weights are compiled in as constants
                with checkpoint.fitting(folder):
                    learner.load_weights(saved["learner"])
            examples = rehearse(learner)
            collector = Collector(config, learner.spaces)
        with closing(collector), folder.locked():
            if folder.read_summary() != summary:
                raise UsageError(f"another process has just written {folder.path}. Try again.")
            # The two paths round differently, so a run stays on the one that it began with.
            wanted = (
                saved["compiled"] if saved else summary.get("compiled", worth_compiling(config))
            )
            compiled = wanted and compile_all(examples, insist=False)
            del examples
            if config.total_steps != planned:
                _explain_schedule(config, planned, steps)
            drive(Loop(folder, learner, collector, compiled, callback), saved)
            return Run(folder.path, folder.read_summary())


def _stored(folder: RunFolder) -> tuple[Config, dict[str, Any], dict[str, Any] | None]:
    """The config, summary and checkpoint to go on from. Not even a lock is left in the folder."""
    ours = folder.lock.exists()
    with folder.locked() if ours else nullcontext():
        summary, saved = folder.read_summary(), checkpoint.load_to_resume(folder)
        if not (ours or summary or saved):
            raise UsageError(
                f"{folder.path} is not a run folder: it has no summary.json and no checkpoint. "
                "To start a run from its config.yaml, use `lirpg train`."
            )
        config = folder.read_config()
    verify(folder, config, summary, saved)
    if not saved and summary.get("status") == "finished":
        raise UsageError(
            f"{folder.path} has finished, and its checkpoint is gone, so it cannot go on. "
            "To repeat it in a new folder, run `lirpg train` on its config.yaml."
        )
    return config, summary, saved


def validate(config: Config) -> None:
    """Raise the UsageError that `train` would, if any, and train nothing."""
    with isolated(config):
        prepare(_checked(config))


def prepare(config: Config) -> tuple[Learner, list[Example]]:
    learner = learner_for(config)
    return learner, rehearse(learner)


def learner_for(config: Config, saved: dict[str, Any] | None = None) -> Learner:
    seeding.seed_globals(config.seed)
    try:
        spaces = probe(config)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"a trial copy of {config.env.id} raised {describe(error)} as it was made or closed."
        ) from error
    if saved:
        before = Spaces.from_state_dict(saved["spaces"])
        for name in ("observation_space", "action_space"):
            if getattr(before, name) != getattr(spaces, name):
                raise UsageError(
                    f"the run began with the {name} {getattr(before, name)}, and {config.env.id} "
                    f"now has {getattr(spaces, name)}. Undo the change, or start a new run."
                )
    learner = build(config, spaces, saved_reward(saved, config) if saved else _borrowed(config))
    if config.off_policy:
        check_fits(spaces, config.ddpg.buffer_size)
    return learner


def _borrowed(config: Config) -> dict[str, Any] | None:
    if config.intrinsic.load_from is None:
        return None
    try:
        folder = RunFolder.existing(config.intrinsic.load_from)
        reward = open_run(folder)[1]["learner"]["intrinsic"]
    except UsageError as error:
        raise UsageError(f"intrinsic.load_from: {error}") from None
    if reward is None:
        raise UsageError(f"intrinsic.load_from: {folder.path} has no intrinsic reward to lend.")
    # Imported now, behind the barrier, so that building the reward later finds them loaded.
    with no_imports_from(folder.path):
        for key in ("network", "source"):
            if reference := reward["config"]["intrinsic"][key]:
                resolve(reference, f"intrinsic.{key}")
    return reward


def _checked(config: Config) -> Config:
    """A copy, checked again, because a script may have assigned to its keys."""
    if not isinstance(config, Config):
        raise UsageError("expected a config. Make one with lirpg.load_config(preset, overrides).")
    config = configs.validate(config.model_dump(warnings=False))
    if config.tensorboard:
        require("tensorboard", "tensorboard", "tensorboard: true")
    return config


def _warn(config: Config) -> None:
    if config.intrinsic.kind != "none" and config.intrinsic.weight == 0:
        notify(f"intrinsic.weight is 0, so the {config.intrinsic.kind} reward has no effect")
    for key, value in identity.references(config):
        if identity.is_local(value) and key != "env.id":  # which only repeats env.factory
            notify(
                f"{key} is not at the top of an importable module, so only this script can resume"
            )


def _explain_schedule(config: Config, planned: int, steps: int) -> None:
    if not config.off_policy and config.on_policy.lr_schedule == "linear":
        before, after = (max(0.0, 1 - steps / end) for end in (planned, config.total_steps))
        notify(
            f"the learning rates now decay to 0 at step {config.total_steps:,}, so they jump from "
            f"{before:.0%} to {after:.0%} of their first values; a run planned so would differ"
        )


@contextmanager
def isolated(config: Config) -> Iterator[None]:
    """Leave torch's threads and the global generators as the caller's script had them.

    Meanwhile, output that cannot be written is dropped.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(config.threads)
    try:
        with seeding.globals_kept(), streams.forgiving():
            yield
    finally:
        torch.set_num_threads(before)
