"""One member's term: how it is built, how steps [T, N] are presented to it, and what is stored."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.config import Config
from lirpg.config.loading import validate
from lirpg.config.rewards import EXTRINSIC, INTRINSIC
from lirpg.envs.normalizers import Normalizer, OwnNormalizer
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.meta.functional import trainable
from lirpg.networks.custom import shaped
from lirpg.networks.layers import to_float
from lirpg.rewards import attributes
from lirpg.rewards.gate import Gate
from lirpg.rewards.kinds import KINDS
from lirpg.rewards.signals import Signal
from lirpg.rewards.term import Context, Steps, Term
from lirpg.trees import mapped, tensor

Seen = tuple[Steps, Tensor | None]  # and the memory before them


def evaluate(term: Term, key: str, steps: Steps, memory: Tensor | None) -> tuple[Tensor, Any]:
    """The term's value [T, N], and its memory afterwards."""
    if term.reads_observations:
        steps = steps._replace(obs=to_float(steps.obs), next_obs=to_float(steps.next_obs))
    result = term(steps) if memory is None else term(steps, memory)
    if memory is not None:
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError(f"{key} has memory, so forward must return (value, memory).")
        result, memory = result[0], shaped(result[1], tuple(memory.shape), f"{key}'s memory")
    return shaped(result, tuple(steps.reward.shape), key).to(steps.reward), memory


class Component:
    """`lent` is another run's `export()`. That term keeps its own normaliser, unchanged."""

    def __init__(
        self,
        name: str,
        config: Config,
        spaces: Spaces,
        normalizer: OwnNormalizer,
        lent: dict[str, Any] | None = None,
    ) -> None:
        self.name, self.device, self.spaces = name, config.device, spaces
        self.key = INTRINSIC if name in (EXTRINSIC, INTRINSIC) else f"terms.{name}"
        self.settings = settings = config.all_terms[name]
        self.normalizer, self.own_spaces, self.design = normalizer, spaces, config
        if lent is not None:
            self.normalizer = OwnNormalizer(Normalizer(1, spaces.obs.shape, enabled=False))
            self.own_spaces = Spaces.from_state_dict(lent["spaces"])
            self.design = validate(lent["config"])
            self._check_lender(config)
        shape = self.design.all_terms[name].model_copy(
            update={"lr": settings.lr, "key": settings.key}
        )
        seen = self.own_spaces.obs, self.own_spaces.action
        envs, network = config.env.num_envs, self.design.network
        self.term = KINDS[settings.kind](
            Context(self.key, shape, *seen, network, envs, self.normalizer)
        )
        self.term.to(config.device).eval()
        self.gate: Gate | None = None
        if (shape if settings.held else settings).learn == "state":
            self.gate = Gate(seen[0], self.design.network).to(config.device)
            self.gate.requires_grad_(not settings.held)
        self.stream = torch.get_rng_state()  # for a critic that shares this term's features
        self.trained = self.term.meta_learned and not settings.held and bool(trainable(self.term))
        self.weight = settings.weight  # at the start; a `Mixture` has the present one
        self.unit = 0.0  # what the gate is multiplied by
        self.scale = 1.0  # by which a value in the reward's units is multiplied for others to see
        self.sync: Callable[[], Any] = lambda: None  # writes η's present values into the modules
        self.memory = self.fresh_memory(config.env.num_envs)
        self.observes = not settings.held and type(self.term).observe is not Term.observe
        if lent is not None:
            self.load_snapshot(lent)
            self.weight = self.weight if lent["weight"] is None else lent["weight"]

    def _check_lender(self, config: Config) -> None:
        run, origin = self.settings.load_from, self.design
        for name in ("observation_space", "action_space"):
            if (theirs := getattr(self.own_spaces, name)) != (ours := getattr(self.spaces, name)):
                raise UsageError(
                    f"{self.key}.load_from: the reward of {run} was learned on the {name} "
                    f"{theirs}, and {config.env.id} has {ours}. "
                    f"Use an environment with the spaces of {origin.env.id}."
                )
        if (kind := origin.all_terms[self.name].kind) != self.settings.kind:
            raise UsageError(
                f"the reward of {run} is of kind {kind}. "
                f"Set {self.key}.kind={kind} in the same place as {self.key}.load_from."
            )

    def fresh_memory(self, envs: int) -> Tensor | None:
        one = self.term.initial_memory()
        return None if one is None else torch.stack([one.detach().to(self.device)] * envs)

    def normalized(self, obs: np.ndarray) -> Tensor:
        return tensor(self.normalizer(obs), self.device)

    def present(self, rollout: Rollout) -> Seen:
        """Pixels stay bytes until `evaluate`."""
        term, device = self.term, self.device
        seen: Any = (None, None, None)
        if term.reads_observations:
            obs, action, next_obs = rollout[:3]
            if not term.raw_observations:
                obs, next_obs = self.normalizer(obs), self.normalizer(next_obs)
            if self.spaces.continuous and self.own_spaces.rescale != self.spaces.rescale:
                given = self.spaces.decode_actions(action.reshape(rollout.reward.size, -1))
                action = self.own_spaces.encode_actions(given, len(given)).reshape(action.shape)
            seen = [tensor(part, device) for part in (obs, action, next_obs)]
        flags = (tensor(x, device) for x in (rollout.reward, rollout.terminated, rollout.done))
        info = {key: tensor(rollout.info[key], device) for key in term.info_keys}
        memory = rollout.info.get(f"memory/{self.name}")
        before = None if memory is None else tensor(memory[0].copy(), device)
        return Steps._make((*seen, *flags, info, None, None)), before

    def score(self, rollout: Rollout) -> tuple[Tensor, Tensor | None]:
        """The term's value [T, N], and its memory afterwards."""
        if isinstance(self.term, Signal):
            return tensor(self.term.read(rollout), self.device), None
        if self.trained:
            self.sync()
        with torch.no_grad():
            return evaluate(self.term, self.key, *self.present(rollout))

    def __call__(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> Tensor:
        """The value of single transitions, before its weight, with their leading dimensions."""
        leading = obs.shape[: obs.ndim - len(self.spaces.obs.shape)]
        seen, then = (x.reshape(1, -1, *self.spaces.obs.shape) for x in (obs, next_obs))
        taken = action.reshape(1, -1, *(self.spaces.action.shape or ()))
        never = np.zeros(seen.shape[:2], bool)
        value, _ = self.score(Rollout(seen, taken, then, 0.0 * never, never, never, never))
        return self.scale * value.reshape(leading)

    def observe(self, rollout: Rollout) -> None:
        if not self.observes:
            return
        if self.term.in_reward_units:
            self.scale = rollout.scale
        # Copies, because a term may keep or change what it is given.
        steps = mapped(torch.clone, self.present(rollout)[0])
        if self.term.reads_observations:
            steps = steps._replace(obs=to_float(steps.obs), next_obs=to_float(steps.next_obs))
        ends = tensor(rollout.window_end.copy(), self.device)
        self.term.observe(steps._replace(window_end=ends, scale=rollout.scale))

    def cut(self, envs: list[int]) -> None:
        self.term.cut(envs)
        if self.memory is not None and envs:
            self.memory[envs] = self.fresh_memory(len(envs))  # type: ignore[assignment]

    def snapshot(self) -> dict[str, Any]:
        """All that scoring needs, given a term of the same design."""
        self.sync()
        return {
            "weights": self.term._stored().state_dict(),
            "gate": self.gate and self.gate.state_dict(),
            "normalizer": self.normalizer.whole.state_dict(self.normalizer.member),
            "scale": self.scale,
            "unit": self.unit,
        }

    def load_snapshot(self, saved: dict[str, Any]) -> None:
        attributes.load_weights(self.term._stored(), saved["weights"])
        if self.gate and saved["gate"]:
            self.gate.load_state_dict(saved["gate"])
        self.normalizer.whole.load_state_dict(self.normalizer.member, saved["normalizer"])
        self.scale, self.unit = saved["scale"], saved["unit"]

    def export(self) -> dict[str, Any]:
        """All that another run needs to build this term."""
        design = self.design.model_dump(exclude={"run_dir"})
        spaces = self.own_spaces.state_dict()
        return {"config": design, "spaces": spaces, "weight": self.weight, **self.snapshot()}

    def state_dict(self) -> dict[str, Any]:
        return {**self.export(), "state": self.term.get_state(), "memory": self.memory}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.load_snapshot(saved)
        self.term.set_state(saved["state"])
        memory = saved["memory"]
        self.memory = None if memory is None else memory.to(self.device, copy=True)
