"""Several independent runs in one process. Each member is an ordinary run, in its own folder."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from lirpg.config import Config
from lirpg.config.families import families, trains_alone
from lirpg.engine.sizes import check_sizes, footprint, gigabytes
from lirpg.envs.factory import probe
from lirpg.envs.replay import memory_limit
from lirpg.errors import Interrupted, UsageError, notify, said_once
from lirpg.runs.folder import RunFolder
from lirpg.runs.wandb_shared import SharedRun, must_share
from lirpg.training.callbacks import Callback
from lirpg.training.launch import Plan, Run, checked, isolated, launched
from lirpg.training.loop import drive, is_own_failure

_OVERHEAD = 1_000_000  # bytes that a member's Python objects take, beside its arrays


def train_together(configs: Sequence[Config], callback: Callback | None = None) -> list[Run]:
    """Train one run for each config, and return them in the same order.

    Those that differ only in their seed, or in numbers such as rates and weights, share each
    update. A run that fails does so alone, and comes back with the status "failed".
    """
    if isinstance(configs, Config):
        raise UsageError("train_together takes a list of configs. For one, use lirpg.train.")
    configs = [checked(config) for config in configs]
    folders = [RunFolder(config.run_dir) for config in configs if config.run_dir]
    if len({folder.path.resolve() for folder in folders}) < len(folders):
        raise UsageError("two of the configs have the same run_dir. Give each its own, or none.")
    for folder in folders:
        folder.refuse_if_used()
    runs: dict[int, Run] = {}
    for places in families(configs):
        plans = [Plan(configs[place], callback) for place in places]
        runs |= dict(zip(places, run_together(plans), strict=True))
    return [runs[place] for place in range(len(configs))]


def run_together(plans: Sequence[Plan | None], going_on: str = "") -> list[Run]:
    """`going_on` is the command that resumes them all, for the message of an interruption."""
    present = [plan for plan in plans if plan]
    config, runs = present[0].config, list[Run]()
    with said_once("run folder: "), ExitStack() as stack:
        with isolated(config):
            make_room(config, len(plans))
        shared = None
        if must_share(plan.stored.summary.get("wandb") for plan in present if plan.stored):
            shared = stack.enter_context(closing(SharedRun()))
        for group in [[plan] for plan in present] if trains_alone(config) else [plans]:
            with isolated(config):
                runs += _run(group, shared, going_on)
    return runs


def _run(plans: Sequence[Plan | None], shared: SharedRun | None, going_on: str) -> list[Run]:
    with launched(plans) as records:
        for record, plan in zip(records, filter(None, plans), strict=True):
            record.wandb_sink = shared.join if shared else record.wandb_sink
            record.on_failure = plan.on_error or partial(_tell, record.folder)
        received = drive(records[0].state, records)
    for error in (record.error for record in records):
        if error and not (is_own_failure(error) or isinstance(error, Interrupted)):
            raise error
    if received:
        command = going_on or "`lirpg resume` on each folder"
        raise Interrupted(
            f"a signal stopped the runs, which are saved. Go on with: {command}", received
        )
    return [Run(record.folder.path, record.folder.read_summary()) for record in records]


def _tell(folder: RunFolder, error: Exception) -> None:
    notify(f"error: {folder.path}: {error}")


def make_room(config: Config, count: int) -> None:
    """Refuse more members than the memory holds, and raise the limit on open files for them."""
    each, room, alone = _OVERHEAD, 0.8 * memory_limit(), trains_alone(config)
    if not alone:  # such a run's arrays are checked as it starts
        check_sizes(config, spaces := probe(config), resuming=True)
        # A batched update holds a second copy of each member's data, and its intermediate values.
        each += 3 * footprint(config, spaces)
    if count > 1 and count * each > room:
        raise UsageError(
            f"{count:,} runs together need {gigabytes(count * each)}, and {gigabytes(room)} "
            f"of memory can be spared. Train {max(1, int(room // each)):,} or fewer at a time."
        )
    if os.name == "posix" and not alone:
        _allow_files(config, count)


def _allow_files(config: Config, count: int) -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 5 + 3 * config.env.num_envs * config.env.subprocess
    if 0 <= hard < (wanted := 64 + count * files):
        raise UsageError(
            f"{count:,} runs together open {wanted:,} files, and `ulimit -Hn` allows {hard:,}. "
            f"Train {max(1, (hard - 64) // files):,} or fewer at a time."
        )
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
