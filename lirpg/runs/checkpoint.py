"""Checkpoints and reward snapshots: written whole or not at all, and read without unpickling."""

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import torch

from lirpg.errors import RunError, UsageError, notify
from lirpg.plain import pack, unpack
from lirpg.runs.folder import FORMAT_VERSION, RunFolder, check_version, refusals, replacing
from lirpg.runs.migrations import migrated


class Damaged(UsageError):
    pass


class _Watched(io.RawIOBase):
    """torch reports a failed write as "unexpected pos". This keeps the real reason."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        if self.error is None:
            try:
                self.file.write(data)
            except OSError as error:
                self.error = error
        return len(data)


def _write(file: IO[bytes], state: dict[str, Any]) -> None:
    watched: Any = _Watched(file)
    torch.save({"format_version": FORMAT_VERSION, **pack(state)}, watched)
    if watched.error:
        raise watched.error


def read(path: Path) -> dict[str, Any]:
    if os.path.exists(path):
        with refusals(path):  # a file that we may not read is not a damaged one
            path.open("rb").close()
    try:
        # torch does not check the sums that it writes, so a flipped bit would load.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("a checksum is wrong")
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        reason = "it holds Python objects" if "Unpickl" in type(error).__name__ else error
        raise Damaged(f"{path} is cut short or damaged ({reason})") from None
    check_version(saved, path)
    return migrated(unpack(saved), RunFolder(path.parent).read_config)


def save(folder: RunFolder, state: dict[str, Any]) -> None:
    with replacing(folder.checkpoint) as file:
        _write(file, state)
        # A second name, not a rename, so that checkpoint.pt exists at every moment.
        with suppress(OSError):  # there is none yet, or the file system has no links
            spare = folder.path / ".previous.partial"
            spare.unlink(missing_ok=True)
            os.link(folder.checkpoint, spare)
            os.replace(spare, folder.previous)


def load(folder: RunFolder) -> dict[str, Any]:
    if not folder.checkpoint.exists():
        raise UsageError(f"{folder.path} has no checkpoint, so there is no agent to load.")
    try:
        return read(folder.checkpoint)
    except Damaged as error:
        if folder.previous.exists():
            raise Damaged(f"{error}. `lirpg resume` goes on from {folder.previous.name}.") from None
        raise Damaged(f"{error}. Restore it from a copy, or delete it to start again.") from None


def load_to_resume(folder: RunFolder) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, or None if the run never saved one."""
    if not (folder.checkpoint.exists() or folder.previous.exists()):
        return None
    try:
        return read(folder.checkpoint)
    except Damaged as error:
        try:
            saved = read(folder.previous)
        except Damaged:
            raise Damaged(
                f"{error}, and there is no good one before it. Restore it from a copy, or delete "
                "the checkpoints to start again."
            ) from None
        notify(f"{error}; going on from {folder.previous.name}")
    return saved | {"from_previous": True}


def set_damaged_aside(folder: RunFolder) -> None:
    """So that the next save does not put it in the place of the good one."""
    with suppress(FileNotFoundError):
        os.replace(folder.checkpoint, folder.path / "checkpoint.damaged.pt")


def save_reward(folder: RunFolder, step: int, snapshot: dict[str, Any]) -> None:
    folder.rewards.mkdir(exist_ok=True)
    with replacing(folder.rewards / f"{step}.pt") as file:
        _write(file, snapshot)


@contextmanager
def fitting(folder: RunFolder) -> Iterator[None]:
    """Around the loading of a checkpoint into what config.yaml describes."""
    try:
        yield
    except (UsageError, RunError):
        raise
    except (RuntimeError, LookupError, ValueError, TypeError) as error:
        raise UsageError(
            f"{folder.checkpoint} does not fit config.yaml or your own networks as they are now "
            f"({' '.join(str(error).split())[:300]}). Undo the change, or start a new run."
        ) from error
