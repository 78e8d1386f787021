"""Arguments that several commands take."""

import argparse

from lirpg.config import Config, load_config, parse_overrides
from lirpg.config.overrides import is_setting, takes


def take_config(parser: argparse.ArgumentParser) -> None:
    """Accept `[PRESET | FILE.yaml] [--key=value ...]`."""
    parser.usage = "%(prog)s [PRESET | FILE.yaml] [--key=value ...]"
    parser.epilog = "`lirpg presets` lists the presets, and `lirpg config` lists the keys."
    parser.set_defaults(settings=[])


def config_from(args: argparse.Namespace) -> Config:
    words = list(args.settings)
    for index, word in enumerate(words):
        is_value = index > 0 and takes(words[index - 1], word)
        if not (word.startswith("-") or is_value or is_setting(word)):
            return load_config(words.pop(index), parse_overrides(words))
    return load_config(None, parse_overrides(words))


def count(text: str) -> int:
    """A whole number from 1 up, also when written as 1e6."""
    try:
        if (number := float(text)) >= 1 and number.is_integer():
            return int(number)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text}")
