"""P lives at once: their births, their rollouts, and what each earned."""

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from lirpg.compilation.trees import leaves, rebuild
from lirpg.envs.collector import DIVERGED
from lirpg.envs.info import Awaited, asked
from lirpg.envs.rollout import tensor
from lirpg.envs.scoring import Queue, Scored
from lirpg.errors import notify
from lirpg.lifetimes.method import Lived, Lives
from lirpg.lifetimes.worlds import VERDICT, GymWorld
from lirpg.returns import running_sums

if TYPE_CHECKING:
    from lirpg.lifetimes.trainer import LifetimeTrainer


class Life(NamedTuple):
    """A whole one."""

    returns: np.ndarray  # of each episode
    steps: int
    outcomes: dict[str, float]  # the episodes' means of `at_episode_end`

    def scored(self) -> Scored:
        return float(self.returns.mean()), round(self.steps / len(self.returns)), self.outcomes

    def mean_episode(self) -> dict[str, float]:
        length = self.steps / len(self.returns)
        return {"return": float(self.returns.mean()), "episode_length": length} | self.outcomes


class Cohort:
    """It stands where a run with one agent has its `Collector`."""

    def __init__(self, trainer: "LifetimeTrainer", size: int, rng: np.random.Generator) -> None:
        self.trainer, self.size, self.rng, config = trainer, size, rng, trainer.config
        self.world = trainer.tensor_world or GymWorld(
            config, trainer.spaces, trainer.info_keys, trainer.wanted
        )
        self.episodes, self.device = config.lifetime.episodes or 0, config.device
        self.logged = {VERDICT: "success_rate"} | {key: f"info/{key}" for key in config.env.log}
        keys = asked(config.env, trainer.reward.readers)
        self.awaited = Awaited(config.env, keys, config.total_steps)
        self.successes = np.zeros(size)  # steps that said so, in each life's present episode
        self.judged = False  # whether any step has said either way
        self.returns = np.zeros((size, self.episodes))
        self.totals = np.zeros((size, 1 + len(self.logged)))  # steps, and then the logged keys
        self.latest: deque[np.ndarray] = deque(maxlen=100)  # the returns of whole lives
        self.queue, self.places = Queue(size), np.arange(size)
        self.scored: list[Life] = []  # the lives that the last outer step let into the score

    def start(self) -> None:
        self.lives = self._born(np.arange(self.size))

    def _born(self, slots: np.ndarray) -> Lives:
        count, world = len(slots), self.world.begin(slots, self.rng)
        clock, owed = torch.zeros(2, count, device=self.device)
        agent = self.trainer.learner.newborn(count, self.rng)
        return Lives(
            world, clock, owed, clock + self.episodes, agent, *self.trainer.shared.fresh(count)
        )

    def renew(self, slots: np.ndarray) -> None:
        """Replace all that these lives had."""
        if len(slots):
            pairs = zip(leaves(self.lives), leaves(self._born(slots)), strict=True)
            rows = tensor(slots, self.device)
            self.lives = rebuild(self.lives, (old.index_copy(0, rows, new) for old, new in pairs))
            self.returns[slots], self.totals[slots], self.successes[slots] = 0, 0, 0

    def retire(self) -> list[Life]:
        """The lives that are over, each of which a new one replaces."""
        slots, lives = self.ended()
        ended = list(zip(self.places[slots].tolist(), lives, strict=True))
        self.places[slots] = (self.places.max() // self.size + 1) * self.size + slots
        self.scored = [Life(*life) for life in self.queue.passed(ended, int(self.places.min()))]
        self.renew(slots)
        return lives

    def rollout(self) -> tuple[Lived, torch.Tensor]:
        """The next one, with its reward. Each agent has taken its step on it."""
        trainer, agents = self.trainer, self.trainer.learner
        shape = agents.rollout_steps, self.size, agents.width + 1 + self.world.noise
        noise = tensor(self.rng.random(shape, np.float32), self.device)
        arguments = trainer.shared.params, self.lives, noise, agents.rates
        if self.world is trainer.tensor_world:
            self.lives, lived, reward = trainer.live(*arguments)
        else:
            self.lives, lived, reward = trainer.method.live(self.world, *arguments)
        return lived, reward

    def record(self, rollouts: list[Lived]) -> int:
        """Add up what was earned, and return the number of steps that the living took."""
        columns = [
            (left, steps.reward, steps.done, *(steps.info[key] for key in self.logged))
            for steps, left in rollouts
        ]
        arrays = (torch.cat(x).cpu().numpy() for x in zip(*columns, strict=True))
        left, reward, done, verdict, *info = arrays
        alive = left > 0
        ended, paid = alive & done, alive & (reward != 0)
        place = np.nonzero(paid)[1], self.episodes - left[paid].astype(int)
        np.add.at(self.returns, place, reward[paid])
        counts = np.zeros(done.shape)
        self.judged = self.judged or bool((verdict >= 0).any())
        if self.judged:
            counts = running_sums(1.0 * (verdict > 0), 1.0 - done, self.successes)
            self.successes = counts[-1] * ~done[-1]
        at_ends = (np.where(ended, x, 0) for x in (counts > 0, *info))
        self.totals += np.stack([alive, *at_ends], -1).sum(0)
        return int(alive.sum())

    def ended(self) -> tuple[np.ndarray, list[Life]]:
        """The slots of the lives that are over, and those lives."""
        slots = np.flatnonzero(self.lives.left.cpu().numpy() <= 0)
        lives = []
        for returns, (steps, *sums) in zip(
            self.returns[slots], self.totals[slots].tolist(), strict=True
        ):
            outcomes = {
                name: total / self.episodes
                for (key, name), total in zip(self.logged.items(), sums, strict=True)
                if key != VERDICT or self.judged
            }
            lives.append(Life(returns, int(steps), outcomes))
        return slots, lives

    def divergence(self) -> str:
        return DIVERGED

    def state_dict(self) -> dict[str, Any]:
        own = {"stream": self.rng, "returns": self.returns, "totals": self.totals}
        own |= {"latest": np.array(self.latest), "gaps": sorted(self.world.gaps)}
        own["queue"] = self.places, list(self.queue.waiting)
        own["successes"] = self.successes, self.judged
        seen = sorted(map(str, self.world.seen))
        return own | {"lives": leaves(self.lives), "world": self.world.state_dict(), "seen": seen}

    def load_state_dict(self, saved: dict[str, Any]) -> list[int]:
        like = self._born(np.arange(1))
        self.lives = rebuild(like, (x.to(self.device, copy=True) for x in saved["lives"]))
        self.rng, self.returns, self.totals = saved["stream"], saved["returns"], saved["totals"]
        self.latest.extend(saved["latest"])
        self.world.seen.update(saved["seen"])
        self.world.gaps.update(saved.get("gaps", self.world.keys))
        self.places, self.queue.waiting = saved.get("queue", (self.places + self.size, []))
        self.successes, self.judged = saved.get("successes", (self.successes, False))
        if lost := self.world.load_state_dict(saved["world"]):
            notify(
                f"{len(lost)} of the lives went differently when replayed from their seeds and "
                "actions, so new ones take their places, and the resumed run is not exact"
            )
            self.renew(np.array(lost))
        return []

    def close(self) -> None:
        self.world.close()
