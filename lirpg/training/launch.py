"""All that can be refused is refused here, before a run's folder changes."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lirpg import seeding, streams
from lirpg.agent.borrowing import lent_terms
from lirpg.agent.starting import start_from
from lirpg.compilation import Example
from lirpg.config import Config, lifetimes
from lirpg.config import loading as configs
from lirpg.config.references import no_imports_from
from lirpg.envs import simulators
from lirpg.envs.collector import Collector
from lirpg.envs.factory import trial
from lirpg.envs.simulators.trial import rehearse_steps
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, notify, require
from lirpg.networks.summary import describe_policy
from lirpg.runs import checkpoint, identity, logs
from lirpg.runs.folder import RunFolder
from lirpg.runs.opening import verify
from lirpg.runs.terminal import rounded
from lirpg.trainers.base import Trainer
from lirpg.trainers.building import build, worth_compiling
from lirpg.trainers.sizes import check_limits, check_sizes
from lirpg.training import own_code
from lirpg.training.callbacks import Callback
from lirpg.training.determinism import repeatable
from lirpg.training.lifetimes import LifetimeLoop
from lirpg.training.loop import Loop, drive


@dataclass(frozen=True)
class Run:
    path: Path
    summary: dict[str, Any]

    def __str__(self) -> str:
        score = self.summary["final_return"]
        of_lives = "episode_returns" in self.summary
        result = f"no finished {'life' if of_lives else 'episode'}"
        if score is not None:
            result = f"final return {rounded(score)}"
        if "success_rate" in self.summary:
            result += f", success rate {self.summary['success_rate']:.2f}"
        line = f"{self.summary['status']} at {self.summary['steps']:,} steps, {result}: {self.path}"
        return "\n".join([*describe_weights([self]), line])


def describe_weights(runs: Sequence[Run]) -> Iterator[str]:
    """Not as flags to paste: weights that suit a trained policy may fail to teach a new one."""
    if not (ends := [run.summary["weights"] for run in runs if "weights" in run.summary]):
        return
    settings, parts = runs[0].summary.get("settings", {}), []
    terms = {name: settings.get("terms", {}).get(name, {}) for name in ends[0]}
    for name, term in terms.items():
        least, most = (f"{pick(end[name] for end in ends):z.3g}" for pick in (min, max))
        state = " plus a function of the state" * (term.get("learn") == "state")
        parts.append(f"{name} {least}{f' to {most}' * (most != least)}{state}")
    yield f"weights at the end: {', '.join(parts)}"
    if any(term.get("learn") for term in terms.values()) and not settings["lifetime"]["episodes"]:
        config = shlex.quote(str(RunFolder(runs[0].path).config))
        yield f"for weights that are tested from scratch: lirpg tune {config} --out=tuned"


# Rehearses an update, compiles it if that is wanted, and says whether it did. The last argument
# is whether a run that is being resumed was compiled.
Compiles = Callable[[Trainer, Collector, bool | None], bool]


def _compiles(learner: Trainer, collector: Collector, before: bool | None) -> bool:
    examples, config = own_code.rehearsed(learner, before is not None), learner.config
    # The two paths round differently, so a run stays on the one that it began with.
    wanted = worth_compiling(config) if before is None else before
    return wanted and learner.compile(examples, insist=before is None and config.compile is True)


def _loop(config: Config) -> type[Loop]:
    return LifetimeLoop if config.lifetime.episodes else Loop


def train(config: Config, callback: Callback | None = None) -> Run:
    """Train in a new run folder. `callback` is called at each log point.

    It takes `(metrics)` or `(metrics, agent)`, and may return a dict of more metrics to log.
    """
    config = checked(config)
    with isolated(config), starting(config, callback) as loop:
        drive(loop, saved=None)
        return Run(loop.folder.path, loop.folder.read_summary())


@contextmanager
def starting(
    config: Config, callback: Callback | None, compiles: Compiles = _compiles
) -> Iterator[Loop]:
    """A new run, with its environments open and its folder locked."""
    if config.run_dir:
        RunFolder(config.run_dir).refuse_if_used()
    learner = learner_for(config)
    _warn(config)
    # The environments come first, so that no subprocess inherits the folder's lock.
    with closing(collector_for(learner)) as collector:
        compiled = compiles(learner, collector, None)
        folder = RunFolder.create(config)
        with folder.locked():
            folder.clear()
            if learner.spaces.has_axes:  # for a vector there was no choice
                notify(lifetimes.describe(config) or describe_policy(config, learner.spaces.obs))
            yield _loop(config)(folder, learner, collector, compiled, callback)


def resume(
    run: str | os.PathLike[str], total_steps: int | None = None, callback: Callback | None = None
) -> Run:
    """Go on from a run's last checkpoint. `total_steps` moves its end."""
    folder = RunFolder.existing(run)
    if stored := to_resume(folder, total_steps):
        with isolated(stored.config), resuming(stored, callback) as loop:
            drive(loop, stored.saved)
    else:
        notify("the run has finished; a larger total_steps would extend it")
    return Run(folder.path, folder.read_summary())


class Stored(NamedTuple):
    folder: RunFolder
    config: Config
    summary: dict[str, Any]
    saved: dict[str, Any] | None


def to_resume(folder: RunFolder, total_steps: int | None) -> Stored | None:
    """What a run can go on from, or None if it has nothing left to do."""
    config, summary, saved = _stored(folder)
    planned = summary.get("total_steps", config.total_steps)
    if total_steps is not None:
        config = config.model_copy(update={"total_steps": total_steps})
    config = checked(config)
    steps = saved["learner"]["steps"] if saved else 0
    if config.total_steps < min(steps, planned):
        raise UsageError(f"the run is already at step {steps:,}. Set total_steps above that.")
    if summary.get("status") == "finished" and steps >= config.total_steps:
        if damage := identity.damage(folder):
            raise UsageError(f"{folder.path} is damaged: {damage}. Restore it from a copy.")
        return None
    if saved:
        logs.check(folder, saved["logs"])
    else:
        notify("there is no checkpoint, so the run starts again from step 0")
    if config.total_steps != planned:
        _explain_schedule(config, planned, steps)
    return Stored(folder, config, summary, saved)


@contextmanager
def resuming(
    stored: Stored, callback: Callback | None, compiles: Compiles = _compiles
) -> Iterator[Loop]:
    folder, config, summary, saved = stored
    with no_imports_from(folder.path):
        learner = learner_for(config, saved)
        if saved:  # now, because buffers and frozen weights are compiled in as constants
            with checkpoint.fitting(folder):
                learner.load_weights(saved["learner"])
        collector = collector_for(learner)
    with closing(collector):
        with no_imports_from(folder.path):
            before = saved["compiled"] if saved else summary.get("compiled")
            compiled = compiles(learner, collector, before)
        with folder.locked():
            if folder.read_summary() != summary:
                raise UsageError(f"another process has just written {folder.path}. Try again.")
            yield _loop(config)(folder, learner, collector, compiled, callback)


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
        prepare(checked(config))


def prepare(config: Config) -> tuple[Trainer, list[Example]]:
    learner = learner_for(config)
    return learner, own_code.rehearsed(learner)


def learner_for(config: Config, saved: dict[str, Any] | None = None) -> Trainer:
    seeding.seed_globals(config.seed)
    if config.env.vector_factory:
        check_limits(config)  # before so many copies are made
        made = simulators.simulator(config)
        learner = _built(config, saved, made.spaces)
        rehearse_steps(made, learner.reward.readers, learner.act)
        return learner
    with trial(config) as spare:
        learner = _built(config, saved, spare.spaces)
        spare.step(learner.act)
    return learner


def _built(config: Config, saved: dict[str, Any] | None, spaces: Spaces) -> Trainer:
    spaces = _stored_spaces(config, saved, spaces) if saved else spaces
    check_sizes(config, spaces, resuming=bool(saved))
    learner = build(config, spaces, lent_terms(config, saved))
    if config.init_from and not saved:
        start_from(learner, config.init_from)
    return learner


def _stored_spaces(config: Config, saved: dict[str, Any], now: Spaces) -> Spaces:
    """The checkpoint's spaces say which network the run has."""
    before = Spaces.from_state_dict(saved["spaces"])
    for name in ("observation_space", "action_space"):
        if getattr(before, name) != getattr(now, name):
            raise UsageError(
                f"the run began with the {name} {getattr(before, name)}, and {config.env.id} "
                f"now has {getattr(now, name)}. Undo the change, or start a new run."
            )
    return Spaces(
        now.observation_space, now.action_space, now.rescale, before.channels, before.keys
    )


def collector_for(trainer: Trainer) -> Collector:
    return trainer.new_collector()


def checked(config: Config) -> Config:
    """A copy, checked again, because a script may have assigned to its keys."""
    if not isinstance(config, Config):
        raise UsageError("expected a config. Make one with lirpg.load_config(preset, overrides).")
    config = configs.validate(config.model_dump(warnings=False))
    if config.tensorboard:
        require("tensorboard", "tensorboard", "tensorboard: true")
    return config


def _warn(config: Config) -> None:
    for notice in lifetimes.unused(config):
        notify(notice)
    if config.env.vector_factory and config.eval_every not in (0, Config().eval_every):
        notify("a batched simulator is evaluated only at the end, whatever eval_every is above 0")
    for name in (name for name, term in config.terms.items() if term.held and term.limited):
        notify(f"terms.{name} is borrowed, so its limit does nothing unless it has frozen: false")
    if config.intrinsic.kind != "none" and config.intrinsic.weight == 0:
        notify(f"intrinsic.weight is 0, so the {config.intrinsic.kind} reward has no effect")
    for key, value in identity.references(config):
        if identity.is_local(value) and key != "env.id":  # which only repeats env.factory
            notify(
                f"{key} is not at the top of an importable module, so only this script can resume"
            )


def _explain_schedule(config: Config, planned: int, steps: int) -> None:
    before, after = (config.learner.lr_factor(steps / end) for end in (planned, config.total_steps))
    if before != after:
        notify(
            f"the learning rates now decay to 0 at step {config.total_steps:,}, so they jump from "
            f"{before:.0%} to {after:.0%} of their first values; a run planned so would differ"
        )


@contextmanager
def isolated(config: Config) -> Iterator[None]:
    """Leave torch's settings and the global generators as the caller's script had them.

    Meanwhile, output that cannot be written is dropped, and a batched simulator is made only once.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(config.threads)
    kernels = repeatable() if config.device.startswith("cuda") else nullcontext()
    try:
        with seeding.globals_kept(), streams.forgiving(), kernels, simulators.shared():
            yield
    finally:
        torch.set_num_threads(before)
