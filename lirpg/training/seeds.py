"""A folder of seeds that train together: `lirpg train --seeds`, and `lirpg resume` on it."""

import json
import shlex
from collections import Counter
from pathlib import Path
from statistics import fmean

from lirpg.config import Config, dump_yaml
from lirpg.config.loading import validate
from lirpg.config.yaml_io import parse_yaml
from lirpg.errors import UsageError, notify
from lirpg.runs.folder import (
    FORMAT_VERSION,
    MANIFEST,
    RunFolder,
    check_version,
    refusals,
    replacing,
)
from lirpg.training.launch import Plan, Run, checked, describe_weights, isolated, to_resume
from lirpg.training.launch import validate as rehearse
from lirpg.training.population import make_room, run_together


def train_seeds(config: Config, count: int) -> list[Run]:
    """Seeds `config.seed` onwards, each in the folder seed-K."""
    config = checked(config)
    if config.env.vector_factory:
        raise UsageError(
            "--seeds needs a simulator for each seed, and env.vector_factory makes only one. "
            "Train each seed with its own command, or as a sweep."
        )
    with isolated(config):
        make_room(config, count)
    if config.run_dir:
        _refuse_if_used(RunFolder(config.run_dir), config, count)
    rehearse(config)
    top = RunFolder.create(config)
    with top.locked():  # a manifest with no runs is replaced, so it keeps no second launch out
        _refuse_if_used(top, config, count)
        for member in _earlier_members(top):
            with member.locked():
                member.clear()
        manifest = {"format_version": FORMAT_VERSION, "seeds": count}
        with refusals(top.path), replacing(top.manifest) as file:
            settings = dump_yaml(config.model_dump(exclude={"run_dir"}))
            file.write(json.dumps(manifest | {"config": settings}, indent=2).encode())
        notify(f"{count} runs in: {top.path}")
        members = [Plan(each) for each in _configs(config, count, top.path)]
        return run_together(members, _command(top.path))


def _earlier_members(top: RunFolder) -> list[RunFolder]:
    with refusals(top.path):
        folders = map(RunFolder, top.path.glob("seed-*/") if top.manifest.exists() else ())
        return [folder for folder in folders if folder.holds_run()]


def _refuse_if_used(top: RunFolder, config: Config, count: int) -> None:
    """A population in which no member took a step gives way to the corrected command."""
    if top.holds_run() or not all(member.never_stepped() for member in _earlier_members(top)):
        raise UsageError(f"{top.path} already holds runs. Use `lirpg resume`, or another run_dir.")
    for member in _configs(config, count, top.path):
        RunFolder(str(member.run_dir)).refuse_if_used()


def resume_seeds(path: Path, total_steps: int | None) -> list[Run]:
    """A member that was killed before it began is started from the manifest's config."""
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        check_version(manifest, path / MANIFEST)
        config, count = validate(parse_yaml(manifest["config"])), int(manifest["seeds"])
    except (OSError, ValueError, LookupError) as error:
        raise UsageError(
            f"cannot read {path / MANIFEST} ({error}). Each seed's folder can be resumed alone."
        ) from None
    config.total_steps = total_steps or config.total_steps
    configs, members = _configs(checked(config), count, path), list[Plan | None]()
    for planned in configs:
        folder = RunFolder(str(planned.run_dir))
        if not folder.holds_run():
            members.append(Plan(planned))
        else:
            stored = to_resume(RunFolder.existing(folder.path), total_steps)
            members.append(stored and Plan(stored.config, stored=stored))
    if any(members):
        run_together(members, _command(path))
    else:
        notify("the runs have finished; a larger total_steps would extend them")
    folders = (RunFolder(str(each.run_dir)) for each in configs)
    return [Run(folder.path, folder.read_summary()) for folder in folders]


def _configs(config: Config, count: int, path: Path) -> list[Config]:
    seeds = range(config.seed, config.seed + count)
    return [
        config.model_copy(update={"seed": s, "run_dir": str(path / f"seed-{s}")}, deep=True)
        for s in seeds
    ]


def _command(path: Path) -> str:
    return f"lirpg resume {shlex.quote(str(path))}"


def report(runs: list[Run]) -> int:
    """Print how they ended, and return the command's exit status."""
    print(_summary(runs))
    return int(any(run.summary.get("status") not in ("finished", "stopped") for run in runs))


def _summary(runs: list[Run]) -> str:
    """One line for a population, after the range of its learned weights."""
    statuses = Counter(run.summary.get("status", "failed") for run in runs)
    # The scores follow the count of the finished runs, which are the only ones that they cover.
    order = sorted(statuses, key="finished".__eq__)
    parts = [f"{statuses[status]} {status}" for status in order]
    finished = [run for run in runs if run.summary.get("status") == "finished"]
    for key, name in (("final_return", "final return"), ("success_rate", "success rate")):
        if values := [run.summary[key] for run in finished if run.summary.get(key) is not None]:
            parts.append(f"{name} {fmean(values):.4g} ({min(values):.4g} to {max(values):.4g})")
    line = f"{', '.join(parts)}: {runs[0].path.parent}"
    return "\n".join([*describe_weights(finished), line])
