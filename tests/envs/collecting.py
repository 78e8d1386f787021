"""What a collector gives, for the only member."""

from collections import namedtuple
from contextlib import closing

from lirpg.engine.building import open_envs
from lirpg.training.launch import isolated
from lirpg.training.preparing import state_for

Part = namedtuple("Part", "rollout hidden episodes outcomes")


def listed(episodes):
    """The step at its end, the return and the length of each."""
    return list(zip(episodes.step, episodes.total, episodes.length, strict=True))


def unstacked(collected):
    rollout, hidden, episodes = collected
    return Part(rollout.of(0), hidden[0], listed(episodes), episodes.outcomes)


def collected(config, rollouts, steps):
    """By a policy that learns nothing."""
    with isolated(config):
        state = state_for(config)
        with closing(open_envs(state)) as collector:
            state.start(0)
            return [unstacked(collector.collect(state.learner, steps)) for _ in range(rollouts)]
