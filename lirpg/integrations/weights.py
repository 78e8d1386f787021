"""The weights of a reward's terms, learned inside any on-policy training loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from lirpg import seeding
from lirpg.envs.info import refuse_non_finite
from lirpg.envs.normalizers import Normalizer
from lirpg.envs.rollout import Rollout
from lirpg.envs.simulators.columns import as_tensor
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError, UsageError, notify
from lirpg.integrations.episodes import WholeEpisodes
from lirpg.integrations.reading import Infos, Reader
from lirpg.integrations.settings import configured
from lirpg.integrations.slopes import Scored, Slopes
from lirpg.members import Members
from lirpg.plain import pack, unpack
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.weighting import ROUND


def _numpy(value: Any) -> np.ndarray:
    return np.array(
        value.detach().cpu().double().numpy() if torch.is_tensor(value) else value, float
    )


class RewardWeights:
    """Train on what `step` returns, and call `update` once a rollout's advantages are known.

    `terms` are as in a config, but `learn` defaults to true. `objective` is the key of `info` that
    they should serve, or None for the environment's reward. `rare` lists keys that whole episodes
    may lack, and `meta` holds keys of a config's `meta` section.
    """

    def __init__(
        self,
        terms: Mapping[str, Any],
        objective: str | None = None,
        *,
        num_envs: int,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        rare: Iterable[str] = (),
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(objective, str | None):
            raise UsageError(f"objective must be a key of info, and is {objective!r:.60}.")
        self._config = config = configured(terms, meta or {}, num_envs, gamma)
        self._objective = objective
        self._design = [objective, *((n, term.model_dump()) for n, term in config.terms.items())]
        # No term reads an observation or an action, so any spaces will do.
        spaces, unused = Spaces(Discrete(1), Discrete(1), rescale=False), Normalizer(1, (), False)
        self._mixture = mixture = Mixture(Members([config]), spaces, unused, [{}])
        self._evidence = WholeEpisodes(len(mixture.components), num_envs, gamma)
        self._slopes = Slopes(len(mixture.components), gamma * gae_lambda)
        mixture.weighting.evidence = self._evidence
        readers = mixture.readers | ({objective: "objective"} if objective else {})
        self._reader = Reader(readers, num_envs, [rare] if isinstance(rare, str) else list(rare))
        self._steps: list[Any] = []  # each has the objective, the two ends, and each key of info
        self._waiting: list[tuple[np.ndarray, Scored]] = []
        self._metrics: dict[str, float] = {}
        self.weights = self._current()

    def _current(self) -> dict[str, float]:
        weights = dict(
            zip(self._mixture.components, self._mixture.weights[0].tolist(), strict=True)
        )
        return {name: weights[name] for name in self._config.terms}

    def _steady(self) -> np.ndarray | None:
        return self._slopes.steady[None, self._mixture.places] if self._mixture.places else None

    def step(self, reward: Any, terminated: Any, truncated: Any, infos: Infos) -> Any:
        """The weighted sum of the terms [N]. It is a tensor if `reward` is one.

        `infos` is a list with a dict for each environment, or one dict of batches.
        """
        on_tensors = isinstance(reward, Tensor)
        stack: Any = torch.stack if on_tensors else np.array

        def convert(value: Any) -> Any:
            if not on_tensors:
                return as_tensor(value).cpu().numpy().astype(float)
            dtype = torch.promote_types(reward.dtype, torch.float32)
            return as_tensor(value).to(reward.device, dtype)

        reader = self._reader
        given = {"reward": reward, "terminated": terminated, "truncated": truncated}
        paid, *ends = (reader.each(value, name, convert) for name, value in given.items())
        found = reader.read(infos, convert)
        paid = found[self._objective] if self._objective else paid
        self._steps.append(stack([paid, *ends, *found.values()]))
        terms = self._config.terms
        return sum(w * found.get(terms[name].key or "", paid) for name, w in self.weights.items())

    def update(
        self,
        log_prob: Callable[..., Tensor],
        parameters: Iterable[Tensor],
        inputs: Sequence[Any],
        advantages: Any,
        values: Any,
    ) -> None:
        """Learn from the T steps since the last call, before the policy is trained on them.

        `advantages`, `values` and each of `inputs` are [T, N, ...]. Given B rows of each of
        `inputs`, `log_prob` returns the log-probabilities [B] of their actions, as a function of
        `parameters`. Short rollouts wait until they hold 512 rows.
        """
        shape = len(self._steps), self._reader.envs
        named = {"advantages": advantages, "values": values}
        for name, value in (named | {f"inputs[{i}]": x for i, x in enumerate(inputs)}).items():
            found = tuple(value.shape)
            if found[:2] != shape or (name in named and found[2:] not in ((), (1,))):
                raise UsageError(
                    f"{name} has the shape {found}, and step() has been given {shape[0]} steps of "
                    f"{shape[1]} environments since the last update. Pass it as [steps, envs]."
                )
        stack: Any = torch.stack if torch.is_tensor(self._steps[0]) else np.array
        steps, self._steps = _numpy(stack(self._steps)).swapaxes(0, 1), []
        self._reader.check(ended=bool(steps[1:3].any()))
        if not np.isfinite(steps).all():
            for values, (key, reader) in zip(steps[3:], self._reader.readers.items(), strict=True):
                refuse_non_finite(values, key, reader)
            raise RunError("the environment's reward is NaN or infinite.")
        due = steps[0].size + sum(each.values.size for _, each in self._waiting) >= ROUND
        tensors = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        kept = tensors if due else [x.clone() for x in tensors]  # a trainer reuses its buffers
        advantages, values = (_numpy(x).reshape(shape) for x in named.values())
        self._waiting.append((steps, Scored(advantages, values, kept)))
        if due:
            self._learn(log_prob, [p for p in parameters if p.requires_grad])

    def _learn(self, log_prob: Callable[..., Tensor], parameters: list[Tensor]) -> None:
        (steps, scored), self._waiting = zip(*self._waiting, strict=True), []
        paid, terminated, truncated, *columns = np.concatenate(steps, 1)[:, None]
        info = dict(zip(self._reader.readers, columns, strict=True))
        done, unread = (terminated != 0) | (truncated != 0), np.zeros((*paid.shape, 0))
        flags = np.ones_like(done), terminated != 0, done, np.ones(1)
        mixture, (weights,) = self._mixture, self._mixture.weights  # which the advantages are of
        rollout = mixture.observe(Rollout(unread, unread, unread, paid, *flags, info=info))
        mixture.reweigh(rollout, self._steady())
        mixture.record(rollout)
        if mixture.places and not self._config.meta.frozen:
            (objective,) = _numpy(mixture.objective(rollout, mixture.inputs(rollout)))
            terms: list[Any] = [
                info.get(part.settings.key or "", paid) for part in mixture.components.values()
            ]
            rewards = np.moveaxis(np.concatenate(terms), 0, -1), objective, done[0]
            (covariance,) = mixture.statistics.returns.matrix
            with seeding.globals_kept(), torch.enable_grad():  # a policy may draw as it is called
                self._slopes.measure(log_prob, parameters, scored, *rewards, weights, covariance)
        mixture.advance(rollout)
        self.weights, self._metrics = self._current(), mixture.metrics(0, self._steady())

    def skip(self, midway: Any) -> None:
        """Take no evidence from the open episodes where `midway` [N] is true: they are pieces."""
        self._evidence.partial = self._evidence.partial | (_numpy(midway) != 0)

    @property
    def waiting(self) -> bool:
        """Whether the weights are as they started because the objective has given no evidence."""
        return self._mixture.waiting(0)

    def metrics(self) -> dict[str, float]:
        """The `terms/` metrics of a run, as of the last round."""
        return self._metrics | {f"terms/{name}/weight": w for name, w in self.weights.items()}

    def state_dict(self) -> dict[str, Any]:
        """Plain data and tensors, which `torch.load` opens by default."""
        own = {"design": self._design, "moments": self._slopes.moments, "rng": self._slopes.rng}
        packed: dict[str, Any] = pack(own | {"mixture": self._mixture.state_dict(0)})
        return packed

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """The environments start new episodes, and there may be another number of them."""
        saved, mixture = unpack(dict(saved)), self._mixture
        if saved["design"] != self._design:
            notify(
                "the saved weights were learned with other terms or another objective, so the "
                "weights start from those that you gave"
            )
            return
        kept = saved["mixture"]
        kept["statistics"]["carried"] = kept["weighting"]["evidence"]["carried"] = 0
        mixture.load_state_dict(0, kept)
        self._slopes.moments, self._slopes.rng = saved["moments"], saved["rng"]
        self.weights, self._metrics, self._steps, self._waiting = self._current(), {}, [], []
