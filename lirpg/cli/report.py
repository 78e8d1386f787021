"""Turn runs into learning curves, tables and one web page."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="folders that hold runs")


def run(args: argparse.Namespace) -> None:
    raise NotImplementedError
