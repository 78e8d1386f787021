"""The wrapper between a user's environment and the trainer."""

import zlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg import seeding
from lirpg.config.schema import Env
from lirpg.envs.carried import Carried
from lirpg.envs.dotted import lookup
from lirpg.envs.guards import guarded_close, guarded_encode, guarded_step
from lirpg.envs.info import Seen, asked, at_episode_end, number, success
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError

# Past this, an episode's actions are no longer kept, so an endless one cannot fill the memory.
MAX_REPLAY_STEPS = 200_000


class Adapter(gym.Wrapper):
    """Encodes and checks observations, and can return to the middle of an episode.

    An episode is determined by its own seed, its actions and what was `Carried` into it. Replaying
    them is exact where pickling is not: a pickled MuJoCo or Atari environment comes back reset.

    A fault travels as `info["fault"]`, because gymnasium prints a traceback for an exception in
    a subprocess. `readers` has the `info` keys to keep at every step, each with who asks for it.
    """

    def __init__(
        self,
        carried: Carried,
        spaces: Spaces,
        settings: Env,
        seed: int,
        index: int,
        readers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(carried.env)
        self.carried = carried
        self.spaces, self.settings, self.seed, self.index = spaces, settings, seed, index
        high = 255 if spaces.bytes else np.inf
        low = 0 if spaces.bytes else -np.inf
        self.observation_space = gym.spaces.Box(low, high, spaces.obs.shape, spaces.obs_dtype.type)
        self.metadata = {}
        self.error: RunError | None = None
        self._episode, self._readers = -1, readers or {}
        self._watching = bool(readers or settings.log or settings.reward_from)
        self._numbers: list[float] = []
        self._keys = Seen(asked(settings, self._readers))
        self._gaps: set[str] = set()
        self._ended: dict[str, float] = {}  # the last episode's metrics, which the reset passes on
        self._obs = np.zeros(spaces.obs.shape, spaces.obs_dtype)

    def reset(self, **_: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self._episode += 1
        self._actions = bytearray()
        self.age, self._return = 0, 0.0
        self._succeeded: bool | None = None
        seed = seeding.integer(self.seed, "env", self.index, self._episode)
        try:
            obs, info = self.carried.reset(seed)
            self._obs = guarded_encode(self.spaces, self.settings.id, obs)
            if self.settings.terminal_on_life_loss and lookup(info, "lives") is None:
                raise RunError(
                    f"env.terminal_on_life_loss needs info['lives'], which {self.settings.id} "
                    "does not give. Turn it off."
                )
        except RunError as error:
            return self._obs, self._fault(error)
        self._lives = lookup(info, "lives")
        self._keys.note(info)
        ended, self._ended = self._ended, {}
        return self._obs, {"ended": tuple(ended.items())} if ended else {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.age < MAX_REPLAY_STEPS:
            self._actions += action.tobytes()
        self.age += 1
        # A plain int is what people compare and index with.
        action = action.item() if isinstance(action, np.integer) else action
        try:
            obs, reward, terminated, truncated, info = guarded_step(
                self.env, self.settings.id, action
            )
            self._obs = guarded_encode(self.spaces, self.settings.id, obs)
            news: dict[str, Any] = {}
            if self._watching:
                self._keys.note(info)
                for key, reader in self._readers.items():
                    self._numbers.append(number(info, key, reader, self._gaps))
            self._succeeded = success(info, self._succeeded)
            if terminated or truncated:
                self._ended = at_episode_end(info, self.settings.log, self._succeeded)
        except RunError as error:
            return self._obs, 0.0, False, False, self._fault(error)
        self._return += reward
        if self.settings.terminal_on_life_loss:
            if info["lives"] < self._lives:
                news["life_lost"] = True
            self._lives = info["lives"]
        return self._obs, reward, terminated, truncated, news

    def drain(self) -> tuple[list[float], list[str], set[str]]:
        """The readers' numbers since the last call, every key yet seen, and those ever lacking."""
        numbers, self._numbers = self._numbers, []
        return numbers, list(map(str, self._keys)), self._gaps

    def close(self) -> None:
        guarded_close(self.env, self.settings.id)

    def _fault(self, error: RunError) -> dict[str, Any]:
        self.error = error
        return {"fault": str(error)}

    def _fingerprint(self) -> list[Any]:
        return [self.age, self._return, zlib.crc32(self._obs.tobytes())]

    def snapshot(self) -> dict[str, Any]:
        actions = np.frombuffer(bytes(self._actions), np.uint8).copy()
        own = {"episode": self._episode, "actions": actions, "fingerprint": self._fingerprint()}
        return own | {"carried": self.carried.state_dict()}

    def restore(self, snapshots: list[dict[str, Any]]) -> tuple[np.ndarray, bool, list[str]]:
        """The observation to go on from, whether it is the one left, and what else is not."""
        saved, space = snapshots[self.index], self.spaces.action_space
        self._episode = saved["episode"] - 1
        carried = saved["carried"]
        self.carried.load_state_dict(carried)
        _, info = self.reset()
        stopped = "fault" in info
        actions = np.frombuffer(saved["actions"].tobytes(), space.dtype)
        for action in actions.reshape(-1, *(space.shape or ())).copy():
            if stopped:
                break
            _, _, terminated, truncated, info = self.step(action)
            stopped = terminated or truncated or "fault" in info
        self._numbers, self._ended = [], {}
        if not stopped and self._fingerprint() == saved["fingerprint"]:
            return self._obs, True, self.carried.differences(carried)
        obs, info = self.reset()
        if "fault" in info:
            raise RunError(info["fault"])
        return obs, False, []
