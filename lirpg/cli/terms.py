"""Write a config whose terms and weights are those of its simulator's reward manager."""

import argparse
from pathlib import Path

from lirpg.cli.arguments import config_from, take_config
from lirpg.config import dump_yaml
from lirpg.config.loading import validate
from lirpg.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    take_config(parser)
    parser.usage = "%(prog)s [PRESET | FILE.yaml] --out=FILE [--key=value ...]"
    text = "the new config; terms that the given one lists stay as they are"
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help=text)


def run(args: argparse.Namespace) -> None:
    config, path = config_from(args), args.out.expanduser()
    if not config.env.vector_factory:
        raise UsageError("terms are read from a batched simulator. Set env.vector_factory.")
    if path.exists():
        raise UsageError(f"{path} exists. Remove it, or use another --out.")
    from lirpg.envs import simulators

    with simulators.shared():
        found = simulators.simulator(config).manager.terms()
    if not found:
        raise UsageError(
            f"{config.env.id} has no reward manager with terms. List the keys of its info yourself."
        )
    settings, listed = config.model_dump(), {term.key for term in config.terms.values()}
    found = {name: term for name, term in found.items() if name not in listed}
    settings["terms"] = found | settings["terms"]
    settings["intrinsic"]["extrinsic_weight"] = 0.0  # the terms are the whole reward
    config = validate(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dump_yaml(config.model_dump(exclude={"run_dir"})), encoding="utf-8")
    for name, term in config.terms.items():
        print(f"{name}: {term.weight:g}{', learned' * bool(term.learn)}")
    print(f"wrote {path}")
