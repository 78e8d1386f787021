"""Go on with a run from its last checkpoint."""

import argparse

import lirpg
from lirpg import streams
from lirpg.cli.arguments import count


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the run folder")
    parser.add_argument("--total_steps", type=count, metavar="N", help="extend the run to N steps")


def run(args: argparse.Namespace) -> None:
    with streams.forgiving():
        print(lirpg.resume(args.folder, total_steps=args.total_steps))
