"""Find weights for a reward's terms, and test them from scratch beside your own.

Run it again to go on after a stop.
"""

import argparse

import lirpg
from lirpg import streams
from lirpg.cli.arguments import config_from, count, take_config


def configure(parser: argparse.ArgumentParser) -> None:
    take_config(parser)
    parser.usage = "%(prog)s PRESET | FILE.yaml --out=DIR [options] [--key=value ...]"
    add = parser.add_argument
    add("--out", metavar="DIR", required=True, help="the folder for the result and its runs")
    add("--budget", type=count, default=12, metavar="N", help="runs to spend; default: 12")
    add("--workers", type=count, default=1, metavar="N", help="processes at a time; default: 1")


def run(args: argparse.Namespace) -> int:
    config = config_from(args)  # first, so that a typing mistake does not wait for torch
    with streams.forgiving():
        print(lirpg.tune(config, args.out, args.budget, args.workers))
    return 0
