"""`init_from`: a new run that starts from another's policy, critics and normalisers."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from gymnasium.spaces import Box

from lirpg.config import Config
from lirpg.engine.iteration import TrainState
from lirpg.envs.spaces import Spaces
from lirpg.envs.tensor_spaces import leaves
from lirpg.errors import UsageError
from lirpg.runs.folder import RunFolder
from lirpg.runs.opening import open_run

# The keys that give a network's weights their meaning. Those of `ddpg` are also TD3's.
_OF_NETWORKS = {
    "a2c": ("network.hidden", "network.activation"),
    "ppo": ("network.hidden", "network.activation"),
    "ddpg": ("ddpg.hidden", "ddpg.action_bounds"),
    "sac": ("sac.hidden",),
}


def start_from(state: TrainState, member: int, run: str) -> None:
    try:
        folder = RunFolder.existing(run)
        theirs, saved = open_run(folder)
    except UsageError as error:
        raise UsageError(f"init_from: {error}") from None
    for difference in _differences(state, theirs, saved):
        raise UsageError(f"init_from: {folder.path} {difference}.")
    try:
        state.start_from(member, saved)
    except RuntimeError as error:
        raise UsageError(
            f"init_from: the networks of {folder.path} do not fit this run's "
            f"({' '.join(str(error).split())[:300]}). Use the same network.policy and "
            "network.critic."
        ) from error


def _differences(state: TrainState, theirs: Config, saved: dict[str, Any]) -> Iterator[str]:
    config, ours, before = state.config, state.spaces, Spaces.from_state_dict(saved["spaces"])
    if theirs.lifetime.episodes:
        yield "is over lifetimes, and has no one policy. For its reward, use intrinsic.load_from"
    if theirs.algo != config.algo and (theirs.off_policy or config.off_policy):
        yield f"has the networks of algo={theirs.algo}, not {config.algo}. Set algo={theirs.algo}"
    for name, form in (("observation_space", _layout), ("action_space", lambda space: space)):
        if form(then := getattr(before, name)) != form(now := getattr(ours, name)):
            yield (
                f"has the {name} {then}, and {config.env.id} has {now}. "
                f"Use an environment with the spaces of {theirs.env.id}"
            )
    keys = _OF_NETWORKS.get(config.section, ()) + ("td3.twin_critics",) * (config.algo == "td3")
    keys += ("network.memory", "network.memory_size")[: 1 + bool(config.network.memory)]
    pairs = {key: (attrgetter(key)(theirs), attrgetter(key)(config)) for key in keys}
    for role in ("policy", "critic"):
        pairs[f"network.{role}_keys"] = before.keys.get(role, []), ours.keys.get(role, [])
    if before.channels != ours.channels:
        pairs["network.channels"] = theirs.network.channels, config.network.channels
    if before.action != ours.action:
        pairs["env.rescale_actions"] = before.rescale, ours.rescale
    if config.env.normalize_obs != "auto":
        pairs["env.normalize_obs"] = (
            saved["learner"]["normalizer"]["enabled"],
            state.learner.normalizer.any,
        )
    for key, (then, now) in pairs.items():
        if then != now:
            yield f"has {key}={then}, and this run has {now}. Set {key}={then}"


def _layout(space: Any) -> list[Any]:
    """A network does not know the bounds of its measurements, so a harder task may widen them."""
    parts = leaves(space).items()
    return [(k, (p.shape, p.dtype.kind) if isinstance(p, Box) else p) for k, p in parts]
