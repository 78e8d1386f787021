"""A sweep file's `command`. It is read for its preset and settings, and never executed."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from lirpg.config import parse_overrides
from lirpg.config.overrides import is_setting, takes
from lirpg.errors import UsageError, notify
from lirpg.sweeps.faults import Faults

EXAMPLE = 'command: ["${env}", "${interpreter}", -m, lirpg, train, PRESET, "${args}"]'
_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]  # wandb's
_ARGS = (
    *("${args}", "${args_no_equals}", "${args_no_hyphens}", "${args_no_boolean_flags}"),
    *("${args_json}", "${args_json_file}", "${args_append_hydra}", "${args_override_hydra}"),
)
_OURS = re.compile(r"(.*[/\\])?lirpg(\.exe|[/\\]__main__\.py)?")
_PYTHON = re.compile(r"\$\{(env|interpreter)\}|(.*[/\\])?(env|python[\d.]*(\.exe)?)|-[um]")


@dataclass(frozen=True)
class Command:
    source: str | None = None  # a preset or a config file
    # A parameter replaces the settings before it, since the last one given wins.
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)


def parse_command(command: Any, program: Any, faults: Faults) -> Command:
    if command is None and program is None:
        return Command()
    if command is None and not _OURS.fullmatch(str(program)):
        raise UsageError(f"program is not supported unless it is lirpg. Write {EXAMPLE}")
    if not isinstance(command := command or _DEFAULT, list):
        raise UsageError(f"command must be a list of words. Write {EXAMPLE}")
    words = [_expand(str(program if word == "${program}" else word), faults) for word in command]
    words = _after_launch(words)
    for word in [word for word in words if "${" in word and word not in _ARGS]:
        faults.add(f"{word} is not supported in command. Write {EXAMPLE}")
        words.remove(word)
    if sum(word in _ARGS for word in words) != 1:
        raise UsageError(f"command needs ${{args}} once, to pass the parameters. Write {EXAMPLE}")
    source: str | None = None
    parts: list[list[str]] = [[]]  # the words before the parameters, and those after
    for previous, word in zip(["", *words], words, strict=False):
        is_value = takes(previous, word)
        if word in _ARGS:
            flag = ""
            if is_value and "json" in word:  # the flag that takes the JSON, whatever its name
                flag = f"{parts[-1].pop()} "
            if flag or word == "${args_json_file}":
                notify(f"{flag}{word} counts as ${{args}} here. For `wandb agent`, write ${{args}}")
            parts.append([])
        elif is_value or word.startswith("-") or is_setting(word) or source is not None:
            parts[-1].append(word)
        else:
            source = word
    return Command(source, *map(parse_overrides, parts))


def _expand(word: str, faults: Faults) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            faults.add(f"command reads the variable {match[1]}, which is not set. Export it.")
        return os.environ.get(match[1], match[1])

    return re.sub(r"\$\{envvar:(\w+)\}", value, word)


def _after_launch(words: list[str]) -> list[str]:
    """The arguments of `lirpg train`, whatever starts it: `uv run`, `conda run -n lirpg`, …"""
    for end in range(1, len(words)):
        if _OURS.fullmatch(words[end - 1]) and words[end] in ("train", *_ARGS):
            if skipped := [word for word in words[: end - 1] if not _PYTHON.fullmatch(word)]:
                notify(
                    f"the command's `{' '.join(skipped)}` is left out: "
                    "the runs use this Python and this environment"
                )
            if words[end] == "train":
                return words[end + 1 :]
            notify(f"the command counts as `lirpg train` here. For `wandb agent`, write {EXAMPLE}")
            return words[end:]
    raise UsageError(f"only `lirpg train` is supported as the command. Write {EXAMPLE}")
