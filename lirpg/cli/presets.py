"""List the presets."""

import argparse

from lirpg.config import presets


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(args: argparse.Namespace) -> None:
    known = presets()
    width = max(map(len, known))
    for name, path in known.items():
        headline = path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        print(f"{name:<{width}}  {headline}")
