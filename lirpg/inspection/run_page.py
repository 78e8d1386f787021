"""One run's terms and intrinsic reward, as a page, figures and tables."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import lirpg
from lirpg.config import read_yaml
from lirpg.envs import simulators
from lirpg.errors import UsageError, notify, reading
from lirpg.inspection.inspection import Inspection, reward_plots, reward_sections
from lirpg.inspection.life_page import life_files
from lirpg.reports import page, panels, terms
from lirpg.reports.drawing import Look, plot_files
from lirpg.reports.family import family, term_names
from lirpg.reports.output import INDEX
from lirpg.reports.records import TERM_METRICS, Curve, make_record, thin
from lirpg.reports.tables import Table
from lirpg.runs.folder import RunFolder
from lirpg.runs.identity import refuse_damage
from lirpg.runs.series import Series, read_metrics

_OF_REWARD = "reward/(?:mean|saturation|hidden_correlation)"
_MOST_POINTS = 1000


class Request(NamedTuple):
    episodes: int | None
    obs_names: Sequence[str]
    action_names: Sequence[str]
    look: Look


def inspection_files(
    path: str | os.PathLike[str], request: Request
) -> tuple[dict[str, str | bytes], list[str]]:
    """The files by name, and what they show in a few lines."""
    folder = RunFolder.existing(path)
    refuse_damage(folder)
    logged = _logged(folder)
    curves = {name: Curve.of(*series) for name, series in logged.items()}
    facts = {"status": "", "config": read_yaml(folder.config), "metrics": curves}
    run = make_record(facts, str(folder.path))
    config, arm = run.flat, terms.Arm(run.task, "", [run])
    plots = terms.term_plots([arm], {"": panels.style(0)}, request.look)
    weights = _weights_table(arm)
    findings = [
        f"The term {name} ends with weight {weight}{f' and {share} of the reward' * bool(share)}."
        for name, _, weight, share in weights.rows
    ]
    basis = f"{folder.path}: {family(config)}, seed {run.seed}."
    if config["lifetime.episodes"]:
        if request.obs_names or request.action_names or request.episodes:
            notify("one whole life is shown, so --episodes and the names of dimensions go unused")
        return life_files(lirpg.load(folder.path), basis, request.look)
    sections, episodes = terms.SECTIONS, request.episodes or 5
    tables: dict[str, Table] = {}
    if config["intrinsic.kind"] != "none":
        with simulators.shared():
            inspection = Inspection(
                lirpg.load(folder.path), episodes, request.obs_names, request.action_names
            )
        of_reward = {
            n.removeprefix("reward/"): s for n, s in logged.items() if n.startswith("reward/")
        }
        more, tables = reward_plots(inspection, of_reward, request.look)
        plots, sections = plots | more, sections | reward_sections(inspection)
        findings += inspection.findings()
        basis += f" Episodes played: {episodes}. Steps sampled: {len(inspection.learned):,}."
    elif not findings and term_names(config):
        raise UsageError(f"{folder.path} has not logged its terms yet. Let it train further.")
    elif not findings:
        raise UsageError(
            "this run has no terms and intrinsic.kind=none, so it has no reward of its own to "
            "inspect. Train one with terms, or with --intrinsic.kind=lirpg."
        )
    elif request.obs_names or request.action_names:
        notify("the names of dimensions go unused, because this run has no intrinsic reward")

    drawn = plot_files(plots)
    parts = [page.element("p", basis), page.element("p", " ".join(findings[len(weights.rows) :]))]
    parts += [weights.html()] if weights.rows else []
    parts += page.sections(sections, drawn)
    index = page.page("inspect", request.look.title or f"The reward on {run.task}", parts)
    files: dict[str, str | bytes] = {f"{name}.csv": table.csv() for name, table in tables.items()}
    return files | drawn | {INDEX: index}, findings


def _logged(folder: RunFolder) -> dict[str, Series]:
    with reading(folder.metrics):
        logged = read_metrics(folder.path, f"{_OF_REWARD}|{TERM_METRICS}")
    kept = {name: thin(len(steps), _MOST_POINTS) for name, (steps, _) in logged.items()}
    return {
        name: (steps[kept[name]], values[kept[name]]) for name, (steps, values) in logged.items()
    }


def _weights_table(arm: terms.Arm) -> Table:
    """That of a report, without the columns that say nothing of a single run."""
    table = terms.terms_table([arm])
    head, *rows = ([row[i] for i in (2, 3, 4, 6)] for row in [table.header, *table.rows])
    return Table([str(name) for name in head], rows, numeric=(1, 2, 3))
