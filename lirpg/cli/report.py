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
    from lirpg.analysis.compact import check_export_path, export
    from lirpg.analysis.conditions import select
    from lirpg.analysis.discovery import find_runs

    if args.export:
        check_export_path(args.export)
    records, warnings = find_runs(args.paths)
    records = select(records, args.where)
    if args.out:
        from lirpg.analysis.comparison import Options, compare
        from lirpg.analysis.output import OutputFolder
        from lirpg.analysis.report import FILES, report_files

        folder = OutputFolder(Path(args.out).expanduser(), "report", FILES)
        options = Options(args.score, args.name, args.task_key, args.baseline, args.reference)
        comparison = compare(records, options)
        warnings = comparison.warnings = warnings + comparison.warnings
        files = report_files(comparison)
        print(files["results.md"])
        print(f"wrote {folder.write(files)}")
    if args.export:
        print(f"runs in {args.export}: {export(records, args.export.expanduser())}")
    shown = warnings[:_MOST_WARNINGS] if args.out else warnings
    for warning in shown:
        notify(f"warning: {warning}")
    if len(shown) < len(warnings):
        notify(f"{len(warnings) - len(shown)} more warnings are in the page")
