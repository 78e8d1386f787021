"""What the `env` section may hold beside `env.vector_factory`."""

from typing import Any

# Keys that act on one environment at a time, each with the way to do the same for a batch.
_NOT_READ = {
    "factory": "",
    "wrappers": "wrap the batch in the factory",
    "subprocess": "return an AsyncVectorEnv or a SubprocVecEnv",
    "max_frames": "set the limit in the factory",
    "terminal_on_life_loss": "end the episodes in the factory",
}


def check(env: Any) -> None:
    """Raise ValueError for a setting that a batched simulator would not act on."""
    for key, instead in _NOT_READ.items():
        if getattr(env, key):
            raise ValueError(
                f"env.{key} does not apply to env.vector_factory. "
                f"Remove it{instead and ', and '}{instead}"
            )
    if env.preprocess is True:
        raise ValueError("env.preprocess does not apply to env.vector_factory. Remove it")
    if "num_envs" in env.kwargs:
        raise ValueError("env.vector_factory gets env.num_envs. Remove env.kwargs.num_envs")
