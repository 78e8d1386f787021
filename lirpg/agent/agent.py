"""An agent takes and gives what the environment does: raw observations, and its own actions."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import nn

from lirpg import seeding
from lirpg.agent import playing
from lirpg.agent import video as videos
from lirpg.agent.borrowing import lent_terms
from lirpg.config.references import no_imports_from
from lirpg.config.rewards import EXTRINSIC, INTRINSIC
from lirpg.engine import new_lives
from lirpg.engine.building import build
from lirpg.engine.iteration import TrainState
from lirpg.envs import simulators
from lirpg.envs.accounts import Accounts
from lirpg.envs.carried import Carried
from lirpg.envs.copies import carried_in
from lirpg.envs.factory import new_copy, seed_limit
from lirpg.envs.guards import closed_after
from lirpg.envs.info import at_episode_end, success
from lirpg.envs.normalizers import Normalizer, OwnNormalizer
from lirpg.envs.simulators.base import Steps
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe
from lirpg.lifetimes.cohort import Life
from lirpg.members import Members
from lirpg.networks.memory import memory_size
from lirpg.rewards.component import Component
from lirpg.runs import checkpoint
from lirpg.runs.folder import RunFolder
from lirpg.runs.opening import open_run

MAX_LIVES = 100_000


class Episode(NamedTuple):
    obs: Any  # batched as gymnasium's vector environments do it
    action: Any
    next_obs: Any
    hidden: np.ndarray  # the environment's reward at each step
    paid: np.ndarray  # the same after the delay


class Agent:
    def __init__(
        self, state: TrainState, member: int, folder: RunFolder, collected: Any = None
    ) -> None:
        """`collected` is the state of a stored run's collector."""
        self._state, self._member, self._folder = state, member, folder
        self._collected, self._spaces = collected, state.spaces
        self.config = state.members.configs[member]
        self.observation_space = state.spaces.observation_space
        self.action_space = state.spaces.action_space

    def _detach(self) -> None:
        """Its population goes on without it, so from now on it is read from its folder."""
        vars(self).pop("_state", None)
        self._member = 0

    @cached_property
    def _state(self) -> TrainState:
        stored = load(self._folder.path)
        self._collected = stored._collected
        return stored._state

    @property
    def _parts(self) -> dict[str, Component]:
        return self._state.reward.own[self._member]

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The learner's modules, holding their present weights. They are for reading."""
        models = self._state.learner.models
        return {name: model.synced(self._member) for name, model in models.items()}

    @property
    def terms(self) -> dict[str, nn.Module]:
        """Each term's module, by name, likewise."""
        self._parts[EXTRINSIC].sync()
        return {
            name: part.term._stored() for name, part in self._parts.items() if name != EXTRINSIC
        }

    @property
    def weights(self) -> dict[str, float]:
        """The present weight of each term, by name."""
        return dict(
            zip(self._parts, self._state.reward.weights[self._member].tolist(), strict=True)
        )

    def _acting(self, rng: np.random.Generator | None) -> playing.Player:
        if self.config.lifetime.episodes:
            raise UsageError(
                "a run over lifetimes keeps a reward, and no agent outlives its life. To train one "
                "on that reward, set intrinsic.load_from, or use lirpg.RewardWrapper."
            )
        return playing.Player(self._state.learner, self._member, rng)

    def _encode(self, obs: Any, acting: bool = False) -> tuple[np.ndarray, bool]:
        spaces = self._spaces
        space = spaces.policy_space if acting else spaces.observation_space
        encode = spaces.encode_for_policy if acting else spaces.encode
        try:
            rows = spaces.rows(obs, space)
            return encode(obs, 1 if rows is None else rows), rows is None
        except (TypeError, ValueError, LookupError) as error:
            raise UsageError(f"the observation does not fit {space} ({describe(error)}).") from None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """(action, state) for one observation or a batch, as in Stable-Baselines3.

        With `network.policy_keys`, the observation needs only those keys. With `network.memory`,
        pass each call the `state` that the last one gave, and `episode_start` for each row.
        """
        obs, single = self._encode(observation, acting=True)
        player, first = self._acting(None if deterministic else self._rng), None
        if size := memory_size(self.config.network):
            player.memory = _fitted(state, "state", np.float32, len(obs), size)
            first = _fitted(episode_start, "episode_start", bool, len(obs))
        action = self._spaces.decode_actions(player(obs, first))
        return action[0] if single else action, player.memory if size else state

    def intrinsic_reward(self, obs: Any, action: Any, next_obs: Any = None) -> Any:
        """r_in, before its weight, for one transition or a batch.

        Only `count`, `rnd` and a user's own source read `next_obs`. It defaults to `obs`. A
        reward with memory takes each transition as the first of a life; `RewardWrapper` remembers.
        """
        return self._score(self._intrinsic(), obs, action, next_obs)

    def _intrinsic(self) -> Component:
        if INTRINSIC not in self._parts:
            raise UsageError(f"{self._folder.path} has no intrinsic reward: its kind is none.")
        return self._parts[INTRINSIC]

    def _score(self, intrinsic: Component, obs: Any, action: Any, next_obs: Any = None) -> Any:
        seen, single = self._transition(obs, action, next_obs)
        reward = intrinsic(*seen).cpu().numpy()
        return reward[0] if single else reward

    def _transition(self, obs: Any, action: Any, next_obs: Any) -> tuple[Any, bool]:
        encoded, single = self._encode(obs)
        try:
            taken = self._spaces.encode_actions(action, len(encoded))
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"expected {len(encoded)} action(s) of {self.action_space} ({describe(error)})."
            ) from None
        following = encoded if next_obs is None else self._encode(next_obs)[0]
        return (encoded, taken, following), single

    def reward_history(self) -> list[tuple[int, Callable[..., Any]]]:
        """(step, a function like `intrinsic_reward`) for each snapshot taken in training."""
        present, history = self._intrinsic().export(), []
        for step, path in self._folder.snapshots().items():
            unused = OwnNormalizer(Normalizer(1, (), enabled=False))
            with no_imports_from(self._folder.path):
                earlier = Component(
                    INTRINSIC, self.config, self._spaces, unused, present | checkpoint.read(path)
                )
            history.append((step, partial(self._score, earlier)))
        return list(history)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return seeding.generator(self.config.seed, "predict")

    def _trained_on(self, count: int) -> list[dict[str, Any]]:
        """What the first copies in training carry. Those that carry nothing are all alike."""
        if self.config.lifetime.episodes:
            return [{}]
        live = hasattr(self._state, "collector")
        collected = self._state.collector.state_dict(self._member) if live else self._collected
        return [like for like in carried_in(collected, count) if like] or [{}]

    def _copy(self, like: dict[str, Any], **extra: Any) -> Carried:
        with no_imports_from(self._folder.path):
            return new_copy(self.config.env, seed_limit(self.config.env), None, like, **extra)

    def _give_task(self, copy: Carried, like: dict[str, Any]) -> None:
        copy.load_state_dict(like, beside=True)
        if names := copy.differences(like, beside=True):
            playing.tell_once(
                self._state.learner,
                f"evaluation plays a new copy of {self.config.env.id}, whose {', '.join(names)} "
                "is not as in training. To play the same task, draw it in reset(), from np_random",
            )

    def _simulated(self, count: int, seed: int, rng: np.random.Generator | None) -> list[Steps]:
        with seeding.globals_kept(), simulators.shared():
            seeding.seed_globals(seed)
            with no_imports_from(self._folder.path):
                made = simulators.simulator(self.config)
            return playing.play_batch(made, self._state.learner, count, seed, self._acting(rng))

    def play(self, seed: int = 0, deterministic: bool = True) -> Episode:
        """One whole episode, step by step."""
        rng = None if deterministic else seeding.generator(seed, "predict")
        if self.config.env.vector_factory:
            steps = list(playing.unbatched(self._simulated(1, seed, rng)[0], self._spaces))
        else:
            copy = self._copy(like := self._trained_on(1)[0])
            with closed_after(copy.env):
                self._give_task(copy, like)
                steps = list(
                    playing.play(copy, self._state.learner, seed, self._acting(rng), keep=True)
                )
        obs, action, next_obs, hidden, _ = zip(*steps, strict=True)
        rewards, last = np.array(hidden), np.arange(len(hidden)) == len(hidden) - 1
        paid, _ = Accounts(Members([self.config]), 1).delayed(
            *(x[None, :, None] for x in (rewards, last))
        )

        def batch(space: gym.Space, items: Any) -> Any:
            items = [playing.conform(space, item) for item in items]
            out: Any = create_empty_array(space, len(items))
            return concatenate(space, items, out)

        seen, then = (batch(self.observation_space, items) for items in (obs, next_obs))
        return Episode(seen, np.stack(action), then, rewards, paid.ravel())

    def lifetimes(self, count: int = 100) -> np.ndarray:
        """[count, episodes]: the return of each episode of new agents, each on a new task."""
        return np.array([life.returns for life in self._lives(count)])

    def _lives(self, count: int, video: Any = None) -> list[Life]:
        if not self.config.lifetime.episodes:
            raise UsageError(f"{self._folder.path} has one agent: lifetime.episodes was not set.")
        if video:
            raise UsageError("a run over lifetimes has no video. `lirpg inspect` animates a life.")
        if not 1 <= count <= MAX_LIVES:
            raise UsageError(f"the number of lives must be from 1 to {MAX_LIVES:,}, not {count:,}.")
        with no_imports_from(self._folder.path):
            return new_lives.score(self._state, count)

    def evaluate(
        self, episodes: int = 10, video: str | os.PathLike[str] | None = None
    ) -> list[tuple[float, int]]:
        """(return, length) of episodes with no exploration noise. `video` gets the first."""
        played = self.outcomes(episodes, video)
        return [(one["return"], round(one["episode_length"])) for one in played]

    def outcomes(
        self, episodes: int = 10, video: str | os.PathLike[str] | None = None
    ) -> list[dict[str, float]]:
        """Of the same episodes, the return and the length, the success, and `env.log`.

        For a run over lifetimes, each is the mean episode of a new life.
        """
        if self.config.lifetime.episodes:
            return [life.mean_episode() for life in self._lives(episodes, video)]
        if self.config.env.vector_factory:
            if video:
                raise UsageError("a batched simulator has no video here. Use its own recorder.")
            seed = seeding.integer(self.config.seed, "eval", self._state.members.steps)
            played = self._simulated(episodes, seed, None)
            return [playing.outcome(steps, self.config.env.log) for steps in played]
        copies, results = self._trained_on(episodes), {}
        with seeding.globals_kept():
            for first, like in enumerate(copies):
                make = partial(self._copy, like)
                with videos.recorder(None if first else video, make) as (copy, film):
                    self._give_task(copy, like)
                    for episode in range(first, episodes, len(copies)):
                        results[episode] = self._outcome(copy, episode, film)
        return [results[episode] for episode in range(episodes)]

    def _outcome(self, copy: Carried, episode: int, film: Callable[[], None]) -> dict[str, float]:
        seeding.seed_globals(self.config.seed, self._state.members.steps, episode)
        seed = seeding.integer(self.config.seed, "eval", self._state.members.steps, episode)
        total, length, succeeded = 0.0, 0, None
        for *_, reward, info in playing.play(copy, self._state.learner, seed, self._acting(None)):
            total, length, succeeded = total + reward, length + 1, success(info, succeeded)
            if episode == 0:
                film()
        ended = at_episode_end(info, self.config.env.log, succeeded)
        return {"return": total, "episode_length": length} | ended


def _fitted(given: Any, name: str, dtype: Any, *shape: int) -> np.ndarray | None:
    try:
        return None if given is None else np.asarray(given).astype(dtype).reshape(shape)
    except (TypeError, ValueError):
        raise UsageError(
            f"for {shape[0]} observation(s), {name} must be None or an array of shape {shape}."
        ) from None


def load(run: str | os.PathLike[str]) -> Agent:
    """The agent of a run's last checkpoint, on the CPU. No environment is built."""
    folder = RunFolder.existing(run)
    config, saved = open_run(folder)
    config.device = "cpu"
    with no_imports_from(folder.path):
        spaces, lent = Spaces.from_state_dict(saved["spaces"]), lent_terms(config, saved)
        state = build(Members([config]), spaces, [lent], trains=False)
    with checkpoint.fitting(folder):
        state.load_weights(0, saved["learner"])
    return Agent(state, 0, folder, saved["collector"])
