"""Train an agent, and write its run folder."""

import argparse

import lirpg
from lirpg import streams
from lirpg.cli.arguments import config_from, count, take_config


def configure(parser: argparse.ArgumentParser) -> None:
    take_config(parser)
    together = "train N seeds together, from `seed` up, each in the folder RUN_DIR/seed-K"
    parser.add_argument("--seeds", type=count, metavar="N", help=together)


def run(args: argparse.Namespace) -> int:
    config = config_from(args)  # first, so that a typing mistake does not wait for torch
    with streams.forgiving():
        if args.seeds:
            from lirpg.training import seeds

            return seeds.report(seeds.train_seeds(config, args.seeds))
        print(lirpg.train(config))
    return 0
