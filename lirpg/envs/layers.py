"""The wrappers of an environment, and the environment inside them."""

import gymnasium as gym


def layers(env: gym.Env) -> list[gym.Env]:
    """From the inside out."""
    return [*layers(env.env), env] if isinstance(env, gym.Wrapper) else [env]
