"""Run folders with chosen scores, and a way to read the report on them."""

import csv
import json
from pathlib import Path

from lirpg.config import dump_yaml, flatten, load_config
from lirpg.config.overrides import nest
from lirpg.reports.comparison import Options, compare
from lirpg.reports.discovery import find_runs

LIRPG = {"intrinsic.kind": "lirpg"}


def write_run(
    root, score=1.0, settings=None, *, seed=0, edit=None, returns=None, logs=None, **summary
):
    """A run of 1,000 steps. `edit` changes the flat config as another version of lirpg might.

    `logs` gives each metric's values, which are logged at even steps.
    """
    folder = Path(root) / f"run{len(list(Path(root).glob('run*'))):04}"
    folder.mkdir(parents=True)
    config = load_config(None, {"seed": seed, "total_steps": 1000} | (settings or {}))
    flat = flatten(config.model_dump(exclude={"run_dir"}))
    if edit:
        edit(flat)
    terms = {key: flat.pop(key) for key in list(flat) if key.startswith("terms.")}
    returns = [score] * 10 if returns is None else returns
    length = 1000 // max(1, len(returns))
    rows = [f"{(i + 1) * length},{value},{length}\n" for i, value in enumerate(returns)]
    facts = {"format_version": 1, "status": "finished", "steps": 1000, "final_return": score}
    (folder / "config.yaml").write_text(dump_yaml(nest(flat) | terms), encoding="utf-8")
    (folder / "episodes.csv").write_text("step,return,length\n" + "".join(rows))
    (folder / "summary.json").write_text(json.dumps(facts | summary))
    if logs:
        points = list(zip(*logs.values(), strict=True))
        lines = [
            json.dumps(
                {"step": (i + 1) * 1000 // len(points)} | dict(zip(logs, point, strict=True))
            )
            for i, point in enumerate(points)
        ]
        (folder / "metrics.jsonl").write_text("\n".join(lines) + "\n")
    return folder


def write_seeds(root, scores, settings=None, **more):
    return [write_run(root, s, settings, seed=seed, **more) for seed, s in enumerate(scores)]


def with_terms(*names, learn=True, frozen=False, weight=1.0):
    """An `edit` that gives a run these terms."""
    fields = {"kind": "info", "weight": weight, "learn": learn}
    keys = {f"terms.{name}.{field}": fields[field] for name in names for field in fields}
    return lambda flat: flat.update(keys | {"meta.frozen": frozen})


def comparison_of(*paths, **options):
    return compare(find_runs(paths)[0], Options(**options))


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
