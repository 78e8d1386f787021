"""Terms and successes through frame skips, which sum the reward but keep only the last `info`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from lirpg.config import Config
from lirpg.envs.dotted import lookup, replaced
from lirpg.envs.info import SUCCESS_KEYS, scalar
from lirpg.errors import notify

_ONE_FOR_ONE = {
    kind.step
    for kind in (
        gym.Wrapper,
        gym.ObservationWrapper,
        gym.ActionWrapper,
        gym.RewardWrapper,
        gym.wrappers.TimeLimit,
        gym.wrappers.OrderEnforcing,
        gym.wrappers.PassiveEnvChecker,
    )
}


class Wanted(NamedTuple):
    """What a reward reads from `info`."""

    sums: tuple[str, ...] = ()
    # The keys of users' own terms, with who reads each. One may be a position, and so has no sum.
    lasts: tuple[tuple[str, str], ...] = ()
    told: set[str] | None = None  # shared by the copies, so that only one speaks

    @classmethod
    def of(cls, config: Config, readers: Mapping[str, str]) -> "Wanted":
        sums = [term.key for term in config.terms.values() if term.kind == "info" and term.key]
        lasts = [item for item in readers.items() if item[0] not in (*sums, config.env.reward_from)]
        return cls(tuple(sums), tuple(lasts), set())

    def tell(self, message: str) -> None:
        if self.told is not None and message not in self.told:
            self.told.add(message)
            notify(message)


def gather(chain: Sequence[gym.Env], wanted: Wanted) -> None:
    """Watch each wrapper that may repeat steps. `chain` runs from the inside out.

    Each layer's `step` is replaced on the instance, and no wrapper is put between them, since a
    user's wrapper may read the attributes of the one beneath it.
    """
    release(chain)  # an environment may be handed to us twice
    watched = [layer for layer in chain[1:] if type(layer).step not in _ONE_FOR_ONE]
    beneath: _Watch | None = None
    for layer in [chain[0], *watched] if watched else ():
        vars(layer)["step"] = (beneath := _Watch(layer, beneath, wanted)).step


def release(chain: Sequence[gym.Env]) -> None:
    """A watched layer refers to itself, so its memory would wait for the garbage collector."""
    for layer in chain:
        if isinstance(watch := getattr(getattr(layer, "step", None), "__self__", None), _Watch):
            del vars(layer)["step"]
            if getattr(layer, "step", None) != watch.inner:  # the user's own replacement
                vars(layer)["step"] = watch.inner


class _Watch:
    """It leaves alone a step that took one step beneath, and a value that its wrapper changed."""

    def __init__(self, layer: gym.Env, beneath: "_Watch | None", wanted: Wanted) -> None:
        self.inner, self.name = layer.step, type(layer).__name__
        self.beneath, self.wanted = beneath, wanted
        self.keys = tuple(dict.fromkeys((*wanted.sums, *SUCCESS_KEYS)))
        # Since the layer above began its step: how many we took, and what each gave.
        self.count = 0
        self.info: Any = None
        self.rows: list[list[Any]] = []
        self.outermost = True
        if beneath:
            beneath.outermost = False

    def step(self, action: Any) -> Any:
        if self.count == 1:  # only now is there a use for the first, whose dict may be reused
            self.rows = [self._row()]
        if beneath := self.beneath:
            beneath.count = 0
        result = self.inner(action)
        if not (isinstance(result, tuple) and len(result) == 5):
            return result  # for `guarded_step` to explain
        if beneath and beneath.count != 1:
            result = *result[:4], self._gathered(result[4], beneath)
        if not self.outermost:
            self.count, self.info = self.count + 1, result[4]
            if self.count > 1:
                self.rows.append(self._row())
        return result

    def _row(self) -> list[Any]:
        found = (lookup(self.info, key) for key in self.keys)
        return [value if value is None else scalar(value) for value in found]

    def _gathered(self, info: Any, beneath: "_Watch") -> Any:
        if not beneath.count:
            if self.wanted.sums:
                self.wanted.tell(
                    f"{self.name} took a step without calling step() beneath it. If it skips "
                    f"frames, it must sum {', '.join(self.wanted.sums)} over them itself"
                )
            return info
        for key, reader in self.wanted.lasts:
            self.wanted.tell(
                f"{self.name} takes several steps as one, and {reader} sees only the info[{key!r}] "
                f"that it passes on. For the sum over those steps, add a term with key={key} and "
                "weight=0"
            )
        for key, column in zip(self.keys, zip(*beneath.rows, strict=True), strict=True):
            given = [number for number in column if number is not None]
            if given and _untouched(lookup(info, key), given[-1], lookup(beneath.info, key)):
                total = sum(given) if key in self.wanted.sums else any(abs(x) > 0 for x in given)
                info = replaced(info, key, float(total))
        return info


def _untouched(above: Any, number: float, beneath: Any) -> bool:
    """Arithmetic makes a new float, so even a 0 that was scaled, or a mean, is known as changed."""
    if type(above) is float and type(beneath) is float:
        return above is number
    return above is None or scalar(above) == number
