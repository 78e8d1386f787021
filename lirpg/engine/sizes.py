"""How much memory a run needs, and the refusal of sizes that no run could have."""

import math
import reprlib
from bisect import bisect_right
from decimal import Decimal
from itertools import pairwise
from typing import Any

from lirpg.config import Config, settings
from lirpg.config.overrides import flatten
from lirpg.envs.replay import memory_limit
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.networks.layers import width

# Past these a run stalls, however much memory it has. For a list, the limit is on its length.
LIMITS = {
    "env.num_envs": 65_536,
    "eval_episodes": 100_000,
    "meta.unroll": 1_000,
    "network.hidden": 100,
    "ppo.epochs": 1_000,
    "ddpg.hidden": 100,
    "ddpg.n_step": 10_000,
    "ddpg.update_every": 100_000,
    "td3.policy_delay": 1_000,
    "sac.hidden": 100,
    "sac.n_step": 10_000,
    "sac.update_every": 100_000,
}
_LARGEST: dict[type, Any] = {int: 2**63 - 1, float: 3.4e38}  # that a tensor holds
_SHARE = 0.8  # of the memory, which a run may take
_ENV, _PROCESS = 10_000, 10_000_000  # bytes that the lightest copy of an environment needs


def footprint(config: Config, spaces: Spaces) -> int:
    """Bytes that one run needs, beyond what Python and torch take to start.

    It errs low: it takes a user's network for a built-in one, and an environment for a light one.
    """
    return _bytes(_in_use(config), config, spaces)


def check_sizes(config: Config, spaces: Spaces, resuming: bool = False, team: int = 1) -> None:
    """Pages are claimed only as they fill, so without this a run could die hours in."""
    keys, room = _in_use(config), _SHARE * memory_limit()
    if not resuming:
        check_limits(config)
    if (needed := _bytes(keys, config, spaces)) * team <= room:
        return
    if needed <= room:
        raise UsageError(
            f"the run's {team} agents need {gigabytes(needed * team)}, and {gigabytes(room)} of "
            f"memory can be spared. Set meta.population to {int(room // needed)} or less."
        )

    def given(key: str, value: Any) -> int:
        return _bytes(keys | {key: value}, config, spaces)

    # To blame is a key whose default would fit and, after that, the one that can save most.
    defaults = flatten(Config().model_dump()) | {"lifetime.episodes": 1}
    least = {k: [1] if isinstance(keys[k], list) else 1 for k in keys}
    key = min(keys, key=lambda k: (given(k, defaults[k]) > room, given(k, least[k])))
    fix = f"Lower {key}."
    if isinstance(keys[key], int):
        values = range(1, min(keys[key], 2**62))
        most = bisect_right(values, room, key=lambda value: given(key, value))
        fix = f"Set {key} to {most:,} or less." if most else fix
    raise UsageError(
        f"with {key}={reprlib.repr(keys[key])}, the run needs {gigabytes(needed)}, and "
        f"{gigabytes(room)} of memory can be spared. {fix}"
    )


def gigabytes(size: float) -> str:
    exact = Decimal(size).scaleb(-9)  # a float could overflow
    return f"{exact:,.1f} GB" if exact < 1e9 else f"{exact:.1e} GB"


def check_limits(config: Config) -> None:
    sizes = _in_use(config)
    for key, value in (settings(config.model_dump()) | sizes).items():
        limit = LIMITS.get(key) if key in sizes else None
        if isinstance(value, list) and limit and len(value) > limit:
            raise UsageError(f"{key} has {len(value):,} layers. Give it {limit:,} or fewer.")
        if type(value) in _LARGEST and ".kwargs." not in key:
            limit = limit or _LARGEST[type(value)]
            if abs(value) > limit:
                raise UsageError(
                    f"{key} is {reprlib.repr(value)}, which is too large. "
                    f"Set it to {limit:,} or less{' in size' * (value < 0)}."
                )


def _in_use(config: Config) -> dict[str, Any]:
    """The sizes that this run reads, by dotted key."""
    names = "rollout_steps", "epochs", "minibatch_size", "hidden", "batch_size", "buffer_size"
    wanted = {f"{config.section}.{name}" for name in (*names, "n_step", "update_every")}
    wanted |= {"env.num_envs", "eval_episodes", "network.hidden", f"{config.algo}.policy_delay"}
    if config.lifetime.episodes:
        wanted -= {"env.num_envs", *(["network.hidden"] * (config.lifetime.agent == "tabular"))}
        wanted |= {"lifetime.parallel", "lifetime.episodes", "lifetime.width"}
    wanted |= {"network.memory_size"} if config.network.memory else set()
    wanted |= {"meta.unroll"} if config.learns_by_meta_gradient else set()
    return {k: v for k, v in flatten(config.model_dump()).items() if k in wanted}


def _network(spaces: Spaces, hidden: list[int], convolves: bool = True) -> tuple[int, int]:
    """A network's parameters, and the numbers that it computes for one row."""
    inputs = computed = math.prod(spaces.obs.shape)
    parameters = 0
    for image in spaces.obs.images if convolves else ():
        outputs = [layer[-1] for layer in image.convolutions()]
        parameters, computed = parameters + outputs[-1] * image.features, computed + sum(outputs)
        inputs += image.features - math.prod(image.shape)
    sizes = [inputs, *hidden, width(spaces.action)]
    return parameters + sum((a + 1) * b for a, b in pairwise(sizes)), computed + sum(sizes[1:])


def _bytes(keys: dict[str, Any], config: Config, spaces: Spaces) -> int:
    return (_of_lives if config.lifetime.episodes else _of_one_agent)(keys, config, spaces)


def _of_lives(keys: dict[str, Any], config: Config, spaces: Spaces) -> int:
    """Each life has its own θ at every step of the unroll, and its own graph."""
    learns, obs = config.learns_by_meta_gradient, math.prod(spaces.obs.shape)
    steps, cell = (keys.get("meta.unroll", 0) + 1) * learns + 1, keys["lifetime.width"] * learns
    hidden = keys.get("network.hidden", [])
    weights, computed = _network(spaces, hidden, config.lifetime.agent == "cnn")
    row = 3 * obs + 2 * computed + 16 * cell
    rollout, epochs = keys[f"{config.algo}.rollout_steps"], keys.get("ppo.epochs", 1)
    updates = epochs * max(1, rollout // keys.get("ppo.minibatch_size", rollout))
    life = steps * (4 * weights * updates + rollout * epochs * row) + 2 * keys["lifetime.episodes"]
    shared = 8 * 2 * (3 * obs + 4 * cell) * cell  # the reward and its critic, with their moments
    return 4 * (keys["lifetime.parallel"] * life + shared)


def _of_one_agent(keys: dict[str, Any], config: Config, spaces: Spaces) -> int:
    def own(name: str, default: Any = 1) -> Any:
        return keys.get(f"{config.section}.{name}", default)

    envs, unroll = keys["env.num_envs"], keys.get("meta.unroll", 0)
    obs = math.prod(spaces.obs.shape)
    step = 2 * obs * spaces.obs_dtype.itemsize + spaces.zero_actions().nbytes + 6
    rows = envs * own("rollout_steps")
    batch = own("minibatch_size", own("batch_size", rows)) * own("n_step")
    kinds = [term.kind for term in config.all_terms.values()]
    rewards = sum(kind in ("lirpg", "rnd", "re3", "e3b", "redistribute") for kind in kinds)
    weights, computed = _network(spaces, own("hidden", keys["network.hidden"]))
    units = keys.get("network.memory_size", 0)
    weights, computed = weights + 3 * units * (obs + units), computed + 8 * units
    their_weights, theirs = (rewards * n for n in _network(spaces, keys["network.hidden"]))
    floats = (
        # A policy and a critic, with gradients and moments, before and after each step kept.
        8 * (2 * weights * (1 + unroll) + their_weights)
        + 2 * batch * (2 * computed + theirs) * (1 + 2 * unroll)  # the graphs of those steps
        + 2 * rows * (obs + computed + theirs)  # the values and rewards of a whole rollout
        + 4 * rows * own("epochs")  # the order of its rows
    )
    copies = envs * (_PROCESS if config.env.subprocess else _ENV)
    return 4 * floats + (rows + own("buffer_size", 0)) * step + copies
