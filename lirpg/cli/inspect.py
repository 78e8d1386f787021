"""Show what a run's reward has learned."""

import argparse
from pathlib import Path

from lirpg.cli.arguments import count
from lirpg.cli.report import take_look


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="the run folder")
    add("--out", required=True, metavar="DIR", help="where to write index.html and the figures")
    add("--episodes", type=count, metavar="N", help="how many to play (default: 5)")
    for part, noun in (("obs", "observation"), ("action", "action")):
        text = f"a name for each dimension of the {noun}, with commas between them"
        add(f"--{part}-names", type=_names, default=[], metavar="A,B", help=text)
    take_look(parser)


def _names(text: str) -> list[str]:
    if not all(names := [name.strip() for name in text.split(",")]):
        raise argparse.ArgumentTypeError(f"expected names with commas between them, not {text}")
    return names


def run(args: argparse.Namespace) -> None:
    from lirpg.inspection.run_page import Request, inspection_files
    from lirpg.reports.drawing import Look
    from lirpg.reports.output import OutputFolder

    folder = OutputFolder(Path(args.out).expanduser(), "inspect")
    look = Look(args.size[0], args.size[1], args.title)
    request = Request(args.episodes, args.obs_names, args.action_names, look)
    files, findings = inspection_files(args.folder, request)
    print(*findings, f"wrote {folder.write(files)}", sep="\n")
