"""Show what a run's reward has learned."""

import argparse
from pathlib import Path

import lirpg
from lirpg.cli.arguments import count


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="the run folder")
    add("--out", required=True, metavar="DIR", help="where to write index.html and the figures")
    add("--episodes", type=count, default=5, metavar="N", help="how many to play (default: 5)")


def run(args: argparse.Namespace) -> None:
    from lirpg.inspection.inspection import FILES, inspect_agent, inspection_files
    from lirpg.reports.output import OutputFolder

    folder = OutputFolder(Path(args.out).expanduser(), "inspect", FILES)
    inspection = inspect_agent(lirpg.load(args.folder), args.episodes)
    index = folder.write(inspection_files(inspection, args.folder))
    print(*inspection.findings(), f"wrote {index}", sep="\n")
