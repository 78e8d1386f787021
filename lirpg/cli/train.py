"""Train an agent, and write its run folder."""

import argparse

import lirpg
from lirpg import streams
from lirpg.cli.arguments import config_from, take_config

configure = take_config


def run(args: argparse.Namespace) -> None:
    config = config_from(args)  # first, so that a typing mistake does not wait for torch
    with streams.forgiving():
        print(lirpg.train(config))
