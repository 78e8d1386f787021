"""Go on with a run from its last checkpoint."""

import argparse
import os
from pathlib import Path

import lirpg
from lirpg import streams
from lirpg.cli.arguments import count


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a run folder, or one that --seeds made")
    parser.add_argument("--total_steps", type=count, metavar="N", help="extend the run to N steps")


def run(args: argparse.Namespace) -> int:
    folder = Path(args.folder).expanduser()
    with streams.forgiving():
        from lirpg.training import seeds

        if os.path.exists(folder / seeds.MANIFEST):
            return seeds.report(seeds.resume_seeds(folder, args.total_steps))
        print(lirpg.resume(args.folder, total_steps=args.total_steps))
    return 0
