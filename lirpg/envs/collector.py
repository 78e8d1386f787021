"""From the steps that any environments took, to a rollout and the episodes that ended."""

from typing import Any, NamedTuple

import numpy as np

from lirpg.envs.accounts import Accounts, Episodes
from lirpg.envs.info import Awaited, asked
from lirpg.envs.rollout import Rollout
from lirpg.envs.source import Actor, Envs, Taken
from lirpg.returns import running_sums
from lirpg.rows import Rows


class Collected(NamedTuple):
    rollout: Rollout
    hidden: np.ndarray  # the undelayed reward, for logs only
    episodes: Episodes


class Collector(Rows):
    STATE = "accounts", "ended", "successes", "judged"

    def __init__(self, envs: Envs) -> None:
        self.envs, self.members, self.config = envs, envs.members, envs.config
        count, keys = self.members.count, asked(self.config.env, envs.readers)
        self.accounts = Accounts(self.members, envs.count)
        self.awaited = [
            Awaited(own.env, keys, own.total_steps // self.members.team)
            for own in self.members.configs
        ]
        self.ended = np.zeros(count, np.int64)  # episodes
        self.successes = np.zeros((count, envs.count))  # steps that said so, in each episode
        self.judged = np.zeros(count, bool)  # whether any step has said either way

    def collect(self, actor: Actor, steps: int) -> Collected:
        taken, accounts = self.envs.take(actor, steps), self.accounts
        episodes = accounts.episodes(taken.reward, taken.over)
        episodes = episodes._replace(outcomes=self._outcomes(taken, episodes))
        payments, window_end = accounts.pay(taken.reward, taken.done)
        self.ended += np.bincount(episodes.member, minlength=len(self.ended))
        if any(self.awaited[member].missing for member in self.members.active):
            self.members.each(self._await)
        for member in self.members.active if taken.dropped else ():
            self.cut(member, slice(None))
        terminated = taken.terminated if self.config.env.bootstrap_time_limit else taken.done
        flags = window_end, terminated, taken.done
        info = {key: taken.info[key] for key in self.envs.readers}
        rollout = Rollout(*taken[:3], payments, *flags, *accounts.scale(), info)
        return Collected(rollout, taken.reward, episodes)

    def _outcomes(self, taken: Taken, episodes: Episodes) -> dict[str, np.ndarray]:
        over = taken.over
        found = {f"info/{key}": taken.info[key][over] for key in self.config.env.log}
        if taken.success is not None:
            self.judged = self.judged | (taken.success >= 0).any((1, 2))
        if self.judged.any():
            said = np.zeros_like(over) if taken.success is None else taken.success > 0
            counts = running_sums(said, 1.0 - over, self.successes)
            self.successes = counts[:, -1] * ~over[:, -1]
            found["success_rate"] = np.where(self.judged[episodes.member], counts[over] > 0, np.nan)
        return found

    def _await(self, member: int) -> None:
        self.awaited[member].check(self.envs.seen[member], self.accounts.steps, self.ended[member])

    def cut(self, member: int, copies: Any) -> None:
        """These copies have dropped their episodes without finishing them."""
        self.accounts.cut(member, copies)
        self.successes[member, copies] = 0

    def state_dict(self, member: int) -> dict[str, Any]:
        steady = sorted(self.envs.readers.keys() - self.envs.gaps[member])
        keys = {"seen": sorted(self.awaited[member].seen), "steady": steady}
        return super().state_dict(member) | keys | {"envs": self.envs.snapshot(member)}

    def restore(self, member: int, saved: dict[str, Any]) -> list[int]:
        """Returns the copies that had to start a new episode."""
        self.load_state_dict(member, saved)
        self.awaited[member].check(saved["seen"], 0, 0)
        self.envs.gaps[member] = self.envs.readers.keys() - set(saved["steady"])
        self.cut(member, lost := self.envs.restore(member, saved["envs"]))
        return lost

    def close(self) -> None:
        self.envs.close()
