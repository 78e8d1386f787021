"""Turn runs into learning curves, tables and one web page."""

import argparse
import re
from dataclasses import fields
from functools import partial
from pathlib import Path

from lirpg.errors import UsageError, notify

_MOST_WARNINGS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH... --out=DIR [options]"
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders with runs in them, or exports")
    add("--out", metavar="DIR", help="where to write index.html, figures and tables")
    add("--export", type=Path, metavar="FILE.jsonl", help="add the runs to a file fit to commit")
    add(
        "--where",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="use only these runs; repeat a key to allow several values",
    )
    rule = partial(add, nargs="+", action="append", default=[], metavar=("LABEL", "KEY=VALUE"))
    text = "your name for the runs that match; the first --name that matches wins"
    rule("--name", dest="names", help=text)
    text = "your name for the task of the runs that match, which titles its panels"
    rule("--task-name", dest="task_names", help=text)
    add(
        "--task-key",
        dest="task_keys",
        action="append",
        default=[],
        metavar="KEY",
        help="a key that makes a different task and not a different method: env.reward_delay",
    )
    add(
        "--score",
        type=str.lower,
        choices=("train", "eval"),
        default="train",
        help="the last 100 training episodes (default), or the evaluation return",
    )
    add("--metric", metavar="NAME", help="compare this logged metric, such as success_rate")
    add("--baseline", metavar="METHOD", help="what the probability of improvement is over")
    add("--reference", metavar="METHOD", help="aggregate returns as a multiple of this one's mean")
    take_look(parser)


def take_look(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--size", type=_size, default=(None, None), metavar="W[xH]", help="of figures, in inches")
    add("--title", metavar="TEXT", help="a title for the page and for each figure")


def _size(text: str) -> tuple[float, float | None]:
    try:
        width, *height = sides = [float(side) for side in re.split("[xX×,]", text, maxsplit=1)]
        if all(1 <= side <= 40 for side in sides):
            return width, height[0] if height else None
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected inches from 1 to 40, as 3.3 or 7x2.5, not {text}")


def run(args: argparse.Namespace) -> None:
    if not args.out and args.export is None:
        raise UsageError("say where to write: --out=DIR, --export=FILE.jsonl, or both.")
    if args.metric and args.score == "eval" and not args.metric.startswith("eval/"):
        raise UsageError(f"--score=eval and --metric disagree. Use --metric=eval/{args.metric}.")
    from lirpg.reports.compact import check_export_path, export
    from lirpg.reports.comparison import check_metric
    from lirpg.reports.conditions import select
    from lirpg.reports.discovery import find_runs

    if args.export:
        check_export_path(args.export)
    metrics = [args.metric] if args.metric else []
    records, warnings = find_runs((path.expanduser() for path in args.paths), metrics)
    records = select(records, args.where)
    for metric in metrics:
        check_metric(metric, records)
    # Printing comes last, so that a closed pipe costs no file.
    lines: list[str] = []
    if args.out:
        lines, warnings = _report(args, records, warnings)
    if args.export:
        lines.append(f"runs in {args.export}: {export(records, args.export.expanduser())}")
    for warning in warnings:
        notify(f"warning: {warning}")
    print("\n".join(lines))


def _report(
    args: argparse.Namespace, records: list, damaged: list[str]
) -> tuple[list[str], list[str]]:
    """Write the report, and return the lines and the warnings to show."""
    from lirpg.reports.comparison import Options, compare
    from lirpg.reports.drawing import Look
    from lirpg.reports.output import OutputFolder
    from lirpg.reports.report import report_files

    folder = OutputFolder(Path(args.out).expanduser(), "report")
    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    comparison = compare(records, options)
    warnings = comparison.warnings = damaged + comparison.warnings
    files = report_files(comparison, Look(args.size[0], args.size[1], args.title))
    if len(warnings) > _MOST_WARNINGS:
        warnings = [*warnings[:_MOST_WARNINGS], f"all {len(warnings):,} are listed in the page."]
    return [
        *[f"{args.metric}:"] * bool(args.metric),
        str(files["results.md"]),
        f"wrote {folder.write(files)}",
    ], warnings
