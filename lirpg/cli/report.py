"""Turn runs into learning curves, tables and one web page."""

import argparse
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
    add(
        "--name",
        nargs="+",
        action="append",
        default=[],
        metavar=("LABEL", "KEY=VALUE"),
        help="your name for the runs that match; the first --name that matches wins",
    )
    add(
        "--task-key",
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
    add("--baseline", metavar="METHOD", help="what the probability of improvement is over")
    add("--reference", metavar="METHOD", help="aggregate returns as a multiple of this one's mean")


def run(args: argparse.Namespace) -> None:
    if not args.out and args.export is None:
        raise UsageError("say where to write: --out=DIR, --export=FILE.jsonl, or both.")
    from lirpg.reports.compact import check_export_path, export
    from lirpg.reports.conditions import select
    from lirpg.reports.discovery import find_runs

    if args.export:
        check_export_path(args.export)
    records, warnings = find_runs(path.expanduser() for path in args.paths)
    records = select(records, args.where)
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
    from lirpg.reports.output import OutputFolder
    from lirpg.reports.report import FILES, report_files

    folder = OutputFolder(Path(args.out).expanduser(), "report", FILES)
    options = Options(args.score, args.name, args.task_key, args.baseline, args.reference)
    comparison = compare(records, options)
    warnings = comparison.warnings = damaged + comparison.warnings
    files = report_files(comparison)
    if len(warnings) > _MOST_WARNINGS:
        warnings = [*warnings[:_MOST_WARNINGS], f"all {len(warnings):,} are listed in the page."]
    return [str(files["results.md"]), f"wrote {folder.write(files)}"], warnings
