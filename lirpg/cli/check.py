"""Prove a config's gradients, and exit 1 if one is wrong."""

import argparse

from lirpg.cli.arguments import config_from, take_config

configure = take_config


def run(args: argparse.Namespace) -> int:
    config = config_from(args)
    from lirpg.checks.check import check

    report = check(config)
    print(report)
    return 0 if report.ok else 1
