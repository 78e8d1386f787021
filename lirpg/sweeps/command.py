"""A sweep file's `command`. It is read for its preset and settings, and never executed."""

import re
from dataclasses import dataclass
from typing import Any

from lirpg.config import parse_overrides
from lirpg.errors import UsageError

EXAMPLE = 'command: ["${env}", "${interpreter}", -m, lirpg, train, PRESET, "${args}"]'
_ARGS = ("${args}", "${args_no_equals}")
_LAUNCH = re.compile(r"(\$\{env\} )?((\$\{interpreter\}|python[\d.]*) (-u )?-m )?lirpg")


@dataclass(frozen=True)
class Command:
    source: str | None  # a preset or a config file
    before: dict[str, Any]  # settings that a parameter replaces, since the last one given wins
    after: dict[str, Any]


def parse_command(command: Any, program: Any) -> Command:
    if command is None:
        if program is not None:
            raise UsageError(f"program is not supported without a command. Write {EXAMPLE}")
        return Command(None, {}, {})
    if not isinstance(command, list):
        raise UsageError(f"command must be a list of words. Write {EXAMPLE}")
    words = [str(program if word == "${program}" else word) for word in command]
    start = words.index("train") if "train" in words else 0
    if not _LAUNCH.fullmatch(" ".join(words[:start])):
        raise UsageError(f"only `lirpg train` is supported as the command. Write {EXAMPLE}")
    words = words[start + 1 :]
    for word in words:
        if "${" in word and word not in _ARGS:
            raise UsageError(f"{word} is not supported in command. Write {EXAMPLE}")
    if sum(word in _ARGS for word in words) != 1:
        raise UsageError(f"command needs ${{args}} once, to pass the parameters. Write {EXAMPLE}")
    source = _pop_source(words)
    split = next(index for index, word in enumerate(words) if word in _ARGS)
    return Command(source, parse_overrides(words[:split]), parse_overrides(words[split + 1 :]))


def _pop_source(words: list[str]) -> str | None:
    for index, word in enumerate(words):
        is_value = index > 0 and words[index - 1].startswith("--") and "=" not in words[index - 1]
        if not (word.startswith("-") or word in _ARGS or is_value):
            return words.pop(index)
    return None
