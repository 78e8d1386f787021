"""Print the resolved config as YAML."""

import argparse

from lirpg.cli.arguments import config_from, take_config
from lirpg.config import dump_yaml

configure = take_config


def run(args: argparse.Namespace) -> None:
    config = config_from(args)
    print(dump_yaml(config.model_dump(exclude=None if config.run_dir else {"run_dir"})), end="")
