"""Run a wandb sweep file with no server, here or on Slurm.

Run it again to skip the finished runs and resume the rest. It exits 1 if a run failed,
or is no longer the point that it was made for.
"""

import argparse
import difflib
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lirpg import streams
from lirpg.cli.arguments import count
from lirpg.config import parse_overrides
from lirpg.config.overrides import KEYS
from lirpg.errors import UsageError, require, said_once

if TYPE_CHECKING:
    from lirpg.sweeps.driver import Keeper, Launcher
    from lirpg.sweeps.plan import Plan
    from lirpg.sweeps.sweep_file import Sweep

_RESOURCES = ("partition", "time", "cpus", "gpus", "mem", "sbatch")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE.yaml --out=DIR [options] [--key=value ...]"
    parser.epilog = "A --key=value sets that config key in every run."
    parser.set_defaults(settings=[])
    add = parser.add_argument
    add("file", metavar="FILE.yaml", help="a wandb sweep file, or a shipped one such as tutorial")
    add("--out", metavar="DIR", help="the folder that holds the runs")
    add(
        "--export",
        metavar="FILE.jsonl",
        help="add each finished run to this file, and skip the runs that it holds",
    )
    add("--count", type=count, metavar="N", help="the most runs to make, earlier ones included")
    add(
        "--workers",
        type=count,
        metavar="N",
        help="processes at a time; default: 1, and on Slurm all of them (4 where results matter)",
    )
    add(
        "--together",
        type=count,
        default=1,
        metavar="N",
        help="train up to N runs in each process, if they differ only in seed or in numbers",
    )
    add("--launcher", type=str.lower, choices=("local", "slurm"), default="local")
    add("--dry-run", action="store_true", help="check and list the runs, and start none")
    add = parser.add_argument_group("resources of each run, with --launcher=slurm").add_argument
    add("--partition", metavar="NAME")
    add("--time", type=count, metavar="MINUTES", help="default: 240; a longer run is requeued")
    add("--cpus", type=count, metavar="N", help="default: 1")
    add("--gpus", type=count, metavar="N", help="default: none; also give --device=cuda")
    add("--mem", type=count, metavar="GB", help="default: 4")
    add("--sbatch", action="append", metavar="KEY=VALUE", help="any other option; repeatable")


def run(args: argparse.Namespace) -> int:
    from lirpg.sweeps.sweep_file import load_sweep

    _refuse_misspelt_options(args)
    with said_once():  # since every point's config would repeat a notice
        return _sweep(load_sweep(args.file, parse_overrides(args.settings), args.count), args)


def _sweep(sweep: "Sweep", args: argparse.Namespace) -> int:
    from lirpg.sweeps import driver

    if not args.out and not args.dry_run:
        raise UsageError("--out=DIR is missing. It names the folder that holds the runs.")
    out = Path(os.path.abspath(os.path.expanduser(args.out or "runs")))
    launcher = _launcher(args, out, sweep)
    plan = driver.make_plan(sweep, out)
    keep = _keeper(plan, args.export)
    driver.check(plan, launcher)
    if args.dry_run:
        _print_plan(plan)
        return 0
    with streams.forgiving(), driver.claim(out):
        tally = driver.execute(plan, launcher, keep)
        # A grid's best single run is only its luckiest seed.
        for line in tally.lines(len(plan.trials), sweep.method != "grid", args.export or args.out):
            print(line)
    if tally.interruption:
        raise tally.interruption
    return 1 if tally.having("failed", "different") else 0


def _refuse_misspelt_options(args: argparse.Namespace) -> None:
    """What argparse does not know is taken for a config key, which --worker was not meant as."""
    names = vars(args).keys() - {"command", "run", "file", "settings"}
    options = [f"--{name.replace('_', '-')}" for name in names]
    for name in (word.partition("=")[0] for word in args.settings if word.startswith("--")):
        if name[2:] not in KEYS and (near := difflib.get_close_matches(name, options, 1, 0.8)):
            raise UsageError(f"unknown option {name}. Did you mean {near[0]}?")


def _launcher(args: argparse.Namespace, out: Path, sweep: "Sweep") -> "Launcher":
    from lirpg.sweeps.local import LocalLauncher

    given = {name: value for name in _RESOURCES if (value := getattr(args, name)) is not None}
    if args.launcher == "slurm":
        require("submitit", "cluster", "--launcher=slurm")
        from lirpg.sweeps.slurm import MAX_ARRAY, Resources, SlurmLauncher

        # A search that starts all its runs at once has no results to learn from.
        known = sweep.method == "grid" or (sweep.method == "random" and sweep.run_cap)
        workers = args.workers or (MAX_ARRAY if known and sweep.objective.target is None else 4)
        launcher = SlurmLauncher(out, workers, Resources(**given), args.together)
        if not args.dry_run:
            launcher.connect()
        return launcher
    if given:
        raise UsageError(f"--{next(iter(given))} is for a cluster. Add --launcher=slurm.")
    return LocalLauncher(args.workers or 1, args.together)


def _keeper(plan: "Plan", export: str | None) -> "Keeper":
    if export is None:
        plan.recall({})
        return lambda trials: None
    from lirpg.reports import sweep_export

    path = Path(os.path.abspath(os.path.expanduser(export)))
    sweep_export.recall(plan, path)
    return partial(sweep_export.keep, path=path, metric=plan.sweep.objective.name)


def _print_plan(plan: "Plan") -> None:
    from lirpg.sweeps.tally import differences

    width = max((len(trial.name) for trial in plan.trials), default=0)
    for trial in plan.trials:
        print(f"{trial.status():<11}  {trial.name:<{width}}  {trial.label}")
    for line in differences(plan.trials):
        print(line)
    varied = ", ".join(plan.sweep.varied)
    if plan.size is None:
        print(f"Runs until it is stopped, to be chosen over {varied}. Nothing was started.")
        return
    later = plan.size - len(plan.trials)
    note = f", {later} of them to be chosen over {varied}" if later else ""
    print(f"{plan.size} runs{note}. Nothing was started.")
