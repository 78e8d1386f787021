"""Show what a run's reward has learned."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the run folder")


def run(args: argparse.Namespace) -> None:
    raise NotImplementedError
