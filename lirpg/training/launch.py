"""All that can be refused is refused here, before a run's folder changes."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lirpg import seeding, streams
from lirpg.config import Config, lifetimes
from lirpg.config import loading as configs
from lirpg.config.references import no_imports_from
from lirpg.engine.building import open_envs
from lirpg.envs import simulators
from lirpg.errors import UsageError, notify, require
from lirpg.networks.summary import describe_policy
from lirpg.runs import checkpoint, identity, logs
from lirpg.runs.folder import RunFolder
from lirpg.runs.opening import verify
from lirpg.runs.terminal import rounded
from lirpg.training import own_code
from lirpg.training.callbacks import Callback
from lirpg.training.compiling import speed_up
from lirpg.training.determinism import repeatable
from lirpg.training.loop import drive
from lirpg.training.preparing import prepare, rehearsal, state_for
from lirpg.training.record import Record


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


class Stored(NamedTuple):
    folder: RunFolder
    config: Config
    summary: dict[str, Any]
    saved: dict[str, Any] | None


class Plan(NamedTuple):
    """A run to start, or with `stored`, one to go on with."""

    config: Config
    callback: Callback | None = None
    stored: Stored | None = None
    on_error: Callable[[Exception], None] | None = None  # in a population, in place of a line

    @property
    def saved(self) -> dict[str, Any] | None:
        return self.stored.saved if self.stored else None


def train(config: Config, callback: Callback | None = None) -> Run:
    """Train in a new run folder. `callback` is called at each log point.

    It takes `(metrics)` or `(metrics, agent)`, and may return a dict of more metrics to log.
    """
    return _alone(Plan(checked(config), callback))


def _alone(plan: Plan) -> Run:
    with isolated(plan.config), launched([plan]) as (record,):
        drive(record.state, [record])
        if record.error:
            raise record.error
        return Run(record.folder.path, record.folder.read_summary())


@contextmanager
def launched(plans: Sequence[Plan | None]) -> Iterator[list[Record]]:
    """A record for each plan, with the environments open and the folders locked.

    A place of None stays empty, and keeps the others' rounding as it was.
    """
    present = {member: plan for member, plan in enumerate(plans) if plan}
    first, stored = next(iter(present.values())), [p.stored for p in present.values() if p.stored]
    for plan in present.values():
        if plan.config.run_dir and not plan.stored:
            RunFolder(plan.config.run_dir).refuse_if_used()
    with ExitStack() as stack:
        with ExitStack() as barriers:
            for each in stored:
                barriers.enter_context(no_imports_from(each.folder.path))
            state, rehearsed = prepare(
                [(plan or first).config for plan in plans],
                {member: plan.saved for member, plan in present.items()},
            )
            for member, plan in present.items():
                if not plan.stored:
                    _warn(plan.config)
                elif plan.saved:  # now, since buffers and frozen weights are compiled in
                    with checkpoint.fitting(plan.stored.folder):
                        state.load_weights(member, plan.saved["learner"])
            state.members.steps = 0
            # The environments come first, so that no subprocess inherits a folder's lock.
            stack.enter_context(closing(open_envs(state)))
            flags = ((each.saved or each.summary).get("compiled") for each in stored)
            before = next((flag for flag in flags if flag is not None), None)
            state.members.compiled = speed_up(state, *rehearsed, before)
        # Exchanging the global generators' states takes as long as a cheap environment's step.
        state.members.own_globals &= not state.collector.envs.pure or own_code.involved(state)
        records = []
        for member, plan in present.items():
            folder = stack.enter_context(_claimed(plan))
            records.append(Record(folder, state, member, plan.saved, plan.callback))
        if state.spaces.has_axes and not stored:  # for a vector there was no choice
            notify(
                lifetimes.describe(first.config) or describe_policy(first.config, state.spaces.obs)
            )
        yield records


@contextmanager
def _claimed(plan: Plan) -> Iterator[RunFolder]:
    folder = plan.stored.folder if plan.stored else RunFolder.create(plan.config)
    with folder.locked():
        if not plan.stored:
            folder.clear()
        elif folder.read_summary() != plan.stored.summary:
            raise UsageError(f"another process has just written {folder.path}. Try again.")
        yield folder


def resume(
    run: str | os.PathLike[str], total_steps: int | None = None, callback: Callback | None = None
) -> Run:
    """Go on from a run's last checkpoint. `total_steps` moves its end."""
    folder = RunFolder.existing(run)
    if stored := to_resume(folder, total_steps):
        return _alone(Plan(stored.config, callback, stored))
    notify("the run has finished; a larger total_steps would extend it")
    return Run(folder.path, folder.read_summary())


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
        rehearsal(state_for(checked(config)))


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
