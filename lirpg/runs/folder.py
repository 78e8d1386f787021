"""A run's files. This module does not import torch."""

import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import filelock

from lirpg.config import Config, dump_yaml, read_yaml
from lirpg.config.loading import validate
from lirpg.config.stored import stored_config, stored_summary
from lirpg.errors import RunError, UsageError, notify, reading, writing

FORMAT_VERSION = 3
MANIFEST = "population.json"  # in a folder of seeds that train together
SWEEP_LOCK = ".sweep.lock"


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def replace_text(path: Path, text: str, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(text.encode())


@contextmanager
def exclusive(lock: Path, if_taken: str, fix: str = "") -> Iterator[None]:
    """The system drops this lock when the process dies, so none is ever stale."""
    with writing(lock.parent, fix):
        try:
            held = filelock.FileLock(lock).acquire(timeout=0)
        except filelock.Timeout:
            raise UsageError(if_taken) from None
    with held:
        yield


def check_version(saved: Any, path: Path | str, newest: int = FORMAT_VERSION) -> None:
    version = saved.get("format_version") if isinstance(saved, dict) else None
    if not isinstance(version, int):
        raise UsageError(f"{path} was not written by lirpg: it has no format version.")
    if version > newest:
        raise UsageError(
            f"{path} has format version {version}, and this lirpg reads up to {newest}. "
            "Upgrade lirpg."
        )


@contextmanager
def refusals(path: Path) -> Iterator[None]:
    """Turn what the file system refuses into one line."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot open {error.filename or path} ({error.strerror}).") from None


class _File:
    """A file of a run, wherever its folder is now."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, folder: "RunFolder", _: Any = None) -> Path:
        return folder.path / self.name


class RunFolder:
    config, summary = _File("config.yaml"), _File("summary.json")
    episodes, metrics = _File("episodes.csv"), _File("metrics.jsonl")
    checkpoint, previous = _File("checkpoint.pt"), _File("checkpoint.previous.pt")
    rewards, curve = _File("rewards"), _File("curve.png")
    manifest, lock = _File(MANIFEST), _File(".lock")

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(os.path.expanduser(path))
        self._held: int | None = None  # the directory itself, while we write to it

    @property
    def path(self) -> Path:
        """While it is locked, a folder is followed, since another run may take its old name."""
        if self._held is None or self._is_at(self._path):
            return self._path
        moved = Path(os.path.realpath(f"/proc/self/fd/{self._held}"))
        if not self._is_at(moved) or moved.is_relative_to("/proc"):
            raise RunError(f"the run folder {self._path} was removed or moved while in use.")
        notify(f"the run folder {self._path} is now {moved}")
        self._path = moved
        return moved

    def _is_at(self, path: Path) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self._held is not None and os.path.samestat(os.fstat(self._held), path.stat())
        return False

    @classmethod
    def create(cls, config: Config) -> "RunFolder":
        with writing(config.run_dir or "runs", "Set another run_dir."):
            if config.run_dir:
                folder = cls(config.run_dir)
                folder.path.mkdir(parents=True, exist_ok=True)
                return folder
            task = re.sub(r"[^\w.-]+", "-", config.env.id)[-60:]
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{task}-{config.algo}-{config.intrinsic.kind}"
            Path("runs").mkdir(exist_ok=True)
            for attempt in itertools.count(1):
                folder = cls(Path("runs", name if attempt == 1 else f"{name}-{attempt}"))
                with suppress(FileExistsError):
                    folder.path.mkdir()  # only one of two launches can succeed here
                    break
        return folder

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "RunFolder":
        folder = cls(path)
        with refusals(folder.path):
            if folder.manifest.is_file():
                raise UsageError(
                    f"{folder.path} holds several runs. Name one, such as its first seed-K folder, "
                    "or go on with them all from the command line, with `lirpg resume`."
                )
            if not folder.config.is_file():
                raise UsageError(f"{folder.path} is not a run folder: it has no config.yaml.")
        return folder

    def holds_run(self) -> bool:
        files = self.config, self.summary, self.episodes, self.metrics, self.checkpoint
        with refusals(self.path):
            return any(file.exists() for file in files)

    def never_stepped(self) -> bool:
        """Whether it holds a run that ended before its first step, and so has nothing to lose."""
        return self.summary_if_readable().get("steps") == 0 and not self.checkpoint.exists()

    def refuse_if_used(self) -> None:
        """For a new run."""
        replaced = self._first_files() if self.never_stepped() else ()
        if self.holds_run() and not replaced:
            raise UsageError(
                f"{self.path} already holds a run. Use `lirpg resume` to go on with its settings, "
                "delete it to start again, or set another run_dir."
            )
        if other := self._others():
            raise UsageError(
                f"{self.path} is a folder of other runs: it holds {other.relative_to(self.path)}. "
                f"Set run_dir to a new folder, such as {self.path / 'NAME'}."
            )
        for file in (self.previous, self.curve, *self.snapshots().values()):
            if os.path.lexists(file) and file not in replaced:
                raise UsageError(f"a run would overwrite {file}. Move it, or set another run_dir.")

    def _others(self) -> Path | None:
        """A sign of a population, a sweep, or runs a few folders down."""
        signs = [path for path in (self.manifest, self.path / SWEEP_LOCK) if os.path.exists(path)]
        below = (self.path.glob("*/" * depth + self.episodes.name) for depth in (1, 2, 3))
        runs = (log.parent for log in itertools.chain(*below))
        with refusals(self.path):
            ours = (run for run in runs if os.path.exists(RunFolder(run).summary))
            return next(itertools.chain(signs, ours), None)

    def _first_files(self) -> tuple[Path, ...]:
        """What a run writes before its first step. The summary, which says so, is the last."""
        return self.rewards / "0.pt", self.episodes, self.metrics, self.config, self.summary

    def clear(self) -> None:
        """With the lock held, make way for a new run, or refuse it."""
        self.refuse_if_used()
        if self.never_stepped():
            with refusals(self.path):
                for file in self._first_files():
                    file.unlink(missing_ok=True)

    def snapshots(self) -> dict[int, Path]:
        """The reward's snapshots, by step."""
        found = {int(p.stem): p for p in self.rewards.glob("*.pt") if p.stem.isdecimal()}
        return dict(sorted(found.items()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        taken = f"another process is writing {self.path}. Wait for it, or stop it first."
        with exclusive(self.lock, taken):
            with refusals(self.path):
                # Windows cannot open a directory, and moves none that has an open file.
                self._held = os.open(self.path, os.O_RDONLY) if os.name == "posix" else None
            try:
                yield
            finally:
                if self._held is not None:
                    os.close(self._held)
                self._held = None

    def write_config(self, config: Config) -> None:
        replace_text(self.config, dump_yaml(config.model_dump(exclude={"run_dir"})))

    def read_config(self) -> Config:
        settings = read_yaml(self.config)
        try:
            return validate(stored_config(settings))
        except UsageError as error:
            raise UsageError(f"{self.config}: {error}") from None

    def write_summary(self, summary: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **summary}, indent=2) + "\n"
        running = summary["status"] == "running"
        try:
            replace_text(self.summary, text, durable=not running)
        except OSError:
            if running or not self.summary.exists():
                raise
            # A full disk has no room for a second copy, but the old file's block is ours.
            with self.summary.open("r+b") as old:
                old.write(text.encode())
                old.truncate()

    def read_summary(self) -> dict[str, Any]:
        """Empty for a run that was killed before it wrote one."""
        # A file that we may not read is not one to delete.
        with reading(self.summary, "Delete it, and resume."), refusals(self.summary):
            try:
                summary = json.loads(self.summary.read_bytes())
            except FileNotFoundError:
                return {}
        check_version(summary, self.summary)
        return stored_summary(summary)

    def summary_if_readable(self) -> dict[str, Any]:
        """Also empty if it is damaged, or someone else's."""
        with suppress(UsageError):
            return self.read_summary()
        return {}
