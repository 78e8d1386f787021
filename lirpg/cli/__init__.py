"""The `lirpg` command.

Each subcommand is a module with a docstring, `configure(parser)` and `run(args)`. They import
anything heavy inside `run`, so that `--help` stays quick.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from lirpg import __version__, streams
from lirpg.errors import Interrupted, RunError, UsageError, notify
from lirpg.exiting import die_by

COMMANDS = (
    "train",
    "tune",
    "resume",
    "eval",
    "export",
    "config",
    "terms",
    "presets",
    "check",
    "inspect",
    "sweep",
    "report",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="lirpg", description="Learn intrinsic rewards by meta-gradient.")
    parser.add_argument("--version", action="version", version=f"lirpg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"lirpg.cli.{name}")
        summary = str(module.__doc__).splitlines()[0]
        command = commands.add_parser(
            name, help=summary, description=module.__doc__, allow_abbrev=False
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    args, rest = parser.parse_known_args(arguments or ["--help"])
    if "settings" in args:
        args.settings = rest
    elif rest:
        commands.choices[args.command].error(f"unknown arguments: {' '.join(rest)}")
    return args


def main(arguments: Sequence[str] | None = None) -> int:
    streams.occupy()
    # `python -m lirpg` finds the user's modules in the current folder, so `lirpg` must too.
    with suppress(FileNotFoundError):  # the folder has been removed
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
    # Configs are UTF-8, whatever the locale is.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.closed:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = _parse(list(sys.argv[1:] if arguments is None else arguments))
        return args.run(args) or 0
    except UsageError as error:
        notify(f"error: {error}")
        return 2
    except BrokenPipeError:  # as under `| head`
        streams.discard(sys.stdout)
        return 141
    except (RunError, OSError) as error:
        if os.environ.get("LIRPG_TRACEBACK"):
            raise
        notify(f"error: {error}")
        return 1
    except KeyboardInterrupt as error:
        notify(str(error) or "interrupted")
        number = error.signal_number if isinstance(error, Interrupted) else 2
    if arguments is None:  # the process is the command's own, and not that of a script
        die_by(number)
    return 128 + number
