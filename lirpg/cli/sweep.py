"""Run a wandb sweep file with no server, here or on Slurm."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.yaml", help="a wandb sweep file")


def run(args: argparse.Namespace) -> int:
    raise NotImplementedError
