"""Random streams. All derive from the run's seed, and no two seeds share one."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

# A stream's place here is its key, so new ones go at the end.
_STREAMS = ("global", "env", "eval", "agent", "actions", "batches", "reward", "outer", "predict")


def _sequence(seed: int, stream: str, *path: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(_STREAMS.index(stream), *path))


def generator(seed: int, stream: str, *path: int) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, stream, *path))


def integer(seed: int, stream: str, *path: int) -> int:
    """A 32-bit seed, the widest that `np.random.seed` in a user's environment accepts."""
    return int(_sequence(seed, stream, *path).generate_state(1)[0])


@contextmanager
def torch_stream(seed: int, stream: str, *path: int) -> Iterator[None]:
    """Initialise a network from its own stream, so that adding one changes no other."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(integer(seed, stream, *path))
        yield


def seed_globals(seed: int, *path: int) -> None:
    """Seed the generators that users' own code reaches for. Ours never does."""
    random.seed(integer(seed, "global", 0, *path))
    np.random.seed(integer(seed, "global", 1, *path))
    torch.default_generator.manual_seed(integer(seed, "global", 2, *path))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(integer(seed, "global", 3, *path))


def global_state() -> list[Any]:
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [random.getstate(), np.random.get_state(), torch.get_rng_state(), *gpus]


def set_global_state(state: list[Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    torch.set_rng_state(state[2])
    if torch.cuda.is_initialized():  # a run may go on with fewer GPUs, or none
        torch.cuda.set_rng_state_all(state[3:][: torch.cuda.device_count()])


@contextmanager
def globals_kept() -> Iterator[None]:
    state = global_state()
    try:
        yield
    finally:
        set_global_state(state)


@contextmanager
def drawing(again: list[Any]) -> Iterator[list[Any]]:
    """For code that may draw from the global generators, and may have to draw the same again.

    What this yields holds their state from before, if the code drew. Pass it as `again`.
    """
    if again:
        with globals_kept():
            set_global_state(again)
            yield again
        return
    before, drawn = global_state(), list[Any]()
    yield drawn
    now = global_state()
    same = now[0] == before[0] and all(map(np.array_equal, now[1], before[1]))
    drawn += [] if same and now[2].equal(before[2]) else before
