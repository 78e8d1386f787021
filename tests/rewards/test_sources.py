import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from lirpg.engine.iteration import learn
from lirpg.envs.rollout import flat
from tests.tools import DDPG, LIRPG, tiny, trained

COUNTER = {"env.id": "tests.toys:Counter-v0", "env.normalize_obs": False, "env.num_envs": 1}


def intrinsic(state):
    return state.reward.components["intrinsic"]


def test_the_live_bonus_is_paid_at_every_step_and_not_delayed():
    settings = {"env.reward_delay": 3, "env.normalize_reward": False, "gamma": 0}
    state, rollout = trained(tiny(COUNTER, settings, {"intrinsic.kind": "constant"}), 0)
    np.testing.assert_allclose(state.reward(rollout)[0, :3, 0], [0.01, 0.01, 3.01], atol=1e-6)


def test_count_pays_one_over_the_root_of_the_visits():
    state, rollout = trained(
        tiny(COUNTER, {"intrinsic.kind": "count", "intrinsic.hash_bits": 62}), 0
    )
    intrinsic(state).observe(rollout.of(0))  # states 1, 2, 3, 1, 2, 3, 1, 2
    reward = intrinsic(state)(*rollout.of(0)[:3])[:3, 0]
    np.testing.assert_allclose(reward, [3**-0.5, 3**-0.5, 2**-0.5], rtol=1e-6)


def test_rnd_pays_more_for_a_state_that_it_has_not_seen():
    state, rollout = trained(tiny(COUNTER, {"intrinsic.kind": "rnd", "intrinsic.lr": 0.02}), 0, 640)
    for _ in range(30):
        intrinsic(state).observe(rollout.of(0))
    states = np.float32([[1], [2], [3], [-2]])
    *seen, new = intrinsic(state)(states, np.zeros(4, int), states)
    assert new > 20 * max(seen)


def test_off_policy_learners_score_a_transition_when_it_is_sampled():
    weights = {"intrinsic.weight": 1, "intrinsic.extrinsic_weight": 0, "intrinsic.hash_bits": 1}
    state, rollout = trained(tiny(DDPG, weights, {"intrinsic.kind": "count"}), 15)

    def sampled(visits):
        intrinsic(state).term.counts.fill_(visits)
        return state.reward(state.learner.draw(rollout)[0].rollout).unique().tolist()

    assert (sampled(4), sampled(16)) == ([0.5], [0.25])


class Linear(gym.Env):
    observation_space, action_space = Box(-3, 3, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.obs, self.end = 0, np.zeros(1), self.np_random.integers(3, 100)
        return self.obs, {}

    def step(self, action):
        reward, self.obs, self.t = 100 * self.obs[0], self.np_random.uniform(-1, 1, 1), self.t + 1
        return self.obs, reward, self.t == self.end, False, {}


def hidden_reward(rollout):
    return 100 * torch.tensor(rollout.obs[0, ..., 0])


@pytest.mark.parametrize("delay", [5, "episode"])
def test_redistribute_recovers_the_hidden_reward_from_its_sums(delay):
    settings = {"env.id": Linear, "env.reward_delay": delay, "env.normalize_reward": False}
    config = tiny(settings, {"intrinsic.kind": "redistribute", "intrinsic.lr": 0.02})
    state, rollout = trained(config, 0, 4000)
    intrinsic(state).observe(rollout.of(0))
    reward, hidden = intrinsic(state)(*rollout.of(0)[:3]), hidden_reward(rollout)
    assert (reward - hidden).norm() < 0.25 * hidden.norm()


def test_redistribute_is_not_misled_when_the_normalizer_moves():
    settings = {"env.id": Linear, "env.reward_delay": 5, "env.normalize_reward": False}
    config = tiny(settings, {"intrinsic.kind": "redistribute", "intrinsic.lr": 0.02})
    state, rollout = trained(config, 0, 4000)
    intrinsic(state).observe(rollout.of(0))
    state.learner.normalizer.observe(flat(rollout.obs) + 1)
    intrinsic(state).observe(rollout.of(0))
    reward, hidden = intrinsic(state)(*rollout.of(0)[:3]), hidden_reward(rollout)
    assert (reward - hidden).norm() < 0.25 * hidden.norm()


def test_the_meta_gradient_can_follow_the_redistributed_reward():
    settings = {"env.id": Linear, "env.reward_delay": 5, "env.normalize_reward": False, "gamma": 0}
    more = {"meta.redistribute": True, "ppo.epochs": 1, "ppo.minibatch_size": 4000}
    state, rollout = trained(tiny(LIRPG, settings, more, {"ppo.rollout_steps": 4000}), 0, 4000)
    for _ in range(3):
        learn(state, rollout)
    seen = state.meta.data(rollout)
    reward = (seen.judged + seen.samples.advantage)[0]  # with no discount, a return is one reward
    hidden = hidden_reward(rollout).flatten()
    assert (reward - hidden).norm() < 0.25 * hidden.norm()


def test_an_off_policy_meta_gradient_follows_the_redistribution_as_it_is_when_sampled():
    state, rollout = trained(tiny(DDPG, LIRPG, {"meta.redistribute": True}), 15)
    (draw,) = state.learner.draw(rollout)
    before = state.meta.data(draw)[2][0]
    state.reward.components["extrinsic"].term.unit *= 2
    torch.testing.assert_close(state.meta.data(draw)[2][0], 2 * before)
    assert not torch.allclose(before, torch.tensor(draw.rollout.reward))
