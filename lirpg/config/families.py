"""Which runs can train together. It does not import torch."""

import json
import re
from collections.abc import Sequence

from lirpg.config.schema import Config
from lirpg.config.settings import settings

# The keys whose values reach an update as tensors, or do not reach it at all.
_FREE = re.compile(
    r"total_steps|gamma|env\.reward_delay|network\.initial_std|(?!.*\.kwargs\.).*\."
    r"(\w*lr|lr_schedule|\w*weight|gamma|gae_lambda|\w+_coef|clip|tau|anchor|noise_scale"
    r"|target_noise(_clip)?|ou_theta|buffer_size)"
)


def _family(config: Config) -> str:
    """Equal for the runs that differ only in their seed, or in numbers such as rates."""
    shaping = {k: v for k, v in settings(config.model_dump()).items() if not _FREE.fullmatch(k)}
    machine = config.device, config.threads, config.compile, config.env.subprocess
    return json.dumps([shaping, machine, config.log_every, config.env.log], sort_keys=True)


def trains_alone(config: Config) -> bool:
    """Such a run is a batch already, or has an estimator that may make it one."""
    searches = config.learns_by_meta_gradient and not config.meta.by_gradient
    return bool(config.env.vector_factory or config.lifetime.episodes or searches)


def families(configs: Sequence[Config], most: int | None = None) -> list[list[int]]:
    """The places of the configs, in groups of up to `most` that can train together."""
    found: dict[str, list[int]] = {}
    for place, config in enumerate(configs):
        family = str(place) if trains_alone(config) else _family(config)
        found.setdefault(family, []).append(place)
    size = most or len(configs)
    return [own[i : i + size] for own in found.values() for i in range(0, len(own), size)]
