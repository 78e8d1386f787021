"""The terms and weights of a reward manager, as mjlab and Isaac Lab have."""

from typing import Any

from torch import Tensor

from lirpg.errors import UsageError


class RewardManager:
    """For an environment or a wrapper of one. If it has no manager, there are no terms."""

    def __init__(self, env: Any) -> None:
        self.env = getattr(env, "unwrapped", env)
        names = self.env.reward_manager.active_terms if hasattr(self.env, "reward_manager") else []
        # As they are now. A curriculum may change the manager's own later.
        self.weights = {name: float(self.manager.get_term_cfg(name).weight) for name in names}

    @property
    def manager(self) -> Any:
        return self.env.reward_manager

    def paid(self) -> dict[str, Tensor]:
        """[N] for each term: what it added to the last step's reward."""
        if not self.weights:
            return {}
        # The public reader takes one environment at a time. Only mjlab has the switch.
        dt = self.env.step_dt if getattr(self.manager, "_scale_by_dt", True) else 1.0
        return dict(zip(self.weights, (self.manager._step_reward * dt).unbind(1), strict=True))

    def values(self) -> dict[str, Tensor]:
        """The same over `weights`, so that a curriculum still scales its term."""
        return {name: paid / (self.weights[name] or 1) for name, paid in self.paid().items()}

    def terms(self) -> dict[str, dict[str, Any]]:
        """The settings of terms that start as the manager's reward, and learn their weights.

        One that is switched off stays in the sum as it is paid, for a curriculum to raise.
        """
        return {name: {"weight": w or 1.0, "learn": w != 0} for name, w in self.weights.items()}

    def refuse_if_off(self, name: str | None) -> None:
        if name and self.weights.get(name) == 0:
            raise UsageError(
                f"the reward manager does not compute {name}, since its weight there is 0. "
                "Give it any other weight there."
            )
