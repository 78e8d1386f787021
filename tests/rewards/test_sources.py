import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from tests.tools import DDPG, LIRPG, tiny, trained

COUNTER = {"env.id": "tests.toys:Counter-v0", "env.normalize_obs": False, "env.num_envs": 1}


def test_the_live_bonus_is_paid_at_every_step_and_not_delayed():
    settings = {"env.reward_delay": 3, "env.normalize_reward": False, "gamma": 0}
    learner, rollout = trained(tiny(COUNTER, settings, {"intrinsic.kind": "constant"}), 0)
    np.testing.assert_allclose(learner.reward(rollout)[:3, 0], [0.01, 0.01, 3.01], atol=1e-6)


def test_count_pays_one_over_the_root_of_the_visits():
    learner, rollout = trained(
        tiny(COUNTER, {"intrinsic.kind": "count", "intrinsic.hash_bits": 62}), 0
    )
    learner.intrinsic.observe(rollout)  # states 1, 2, 3, 1, 2, 3, 1, 2
    reward = learner.intrinsic(*rollout[:3])[:3, 0]
    np.testing.assert_allclose(reward, [3**-0.5, 3**-0.5, 2**-0.5], rtol=1e-6)


def test_rnd_pays_more_for_a_state_that_it_has_not_seen():
    learner, rollout = trained(
        tiny(COUNTER, {"intrinsic.kind": "rnd", "intrinsic.lr": 0.02}), 0, 640
    )
    for _ in range(30):
        learner.intrinsic.observe(rollout)
    states = np.float32([[1], [2], [3], [-2]])
    *seen, new = learner.intrinsic(states, np.zeros(4, int), states)
    assert new > 20 * max(seen)


def test_off_policy_learners_score_a_transition_when_it_is_sampled():
    weights = {"intrinsic.weight": 1, "intrinsic.extrinsic_weight": 0, "intrinsic.hash_bits": 1}
    learner, rollout = trained(tiny(DDPG, weights, {"intrinsic.kind": "count"}), 15)

    def sampled(visits):
        learner.intrinsic.term.counts.fill_(visits)
        return learner.reward(learner.draw(rollout)[0].rollout).unique().tolist()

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


@pytest.mark.parametrize("delay", [5, "episode"])
def test_redistribute_recovers_the_hidden_reward_from_its_sums(delay):
    settings = {"env.id": Linear, "env.reward_delay": delay, "env.normalize_reward": False}
    config = tiny(settings, {"intrinsic.kind": "redistribute", "intrinsic.lr": 0.02})
    learner, rollout = trained(config, 0, 4000)
    learner.intrinsic.observe(rollout)
    reward, hidden = learner.intrinsic(*rollout[:3]), 100 * torch.tensor(rollout.obs[..., 0])
    assert (reward - hidden).norm() < 0.25 * hidden.norm()


def test_redistribute_is_not_misled_when_the_normalizer_moves():
    settings = {"env.id": Linear, "env.reward_delay": 5, "env.normalize_reward": False}
    config = tiny(settings, {"intrinsic.kind": "redistribute", "intrinsic.lr": 0.02})
    learner, rollout = trained(config, 0, 4000)
    learner.intrinsic.observe(rollout)
    learner.normalizer.update(rollout.obs + 1)
    learner.intrinsic.observe(rollout)
    reward, hidden = learner.intrinsic(*rollout[:3]), 100 * torch.tensor(rollout.obs[..., 0])
    assert (reward - hidden).norm() < 0.25 * hidden.norm()


def test_the_meta_gradient_can_follow_the_redistributed_reward():
    settings = {"env.id": Linear, "env.reward_delay": 5, "env.normalize_reward": False, "gamma": 0}
    more = {"meta.redistribute": True, "ppo.epochs": 1, "ppo.minibatch_size": 4000}
    learner, rollout = trained(tiny(LIRPG, settings, more, {"ppo.rollout_steps": 4000}), 0, 4000)
    for _ in range(3):
        learner.learn(rollout)
    seen = learner.prepare(rollout).extrinsic
    reward = seen.value + seen.advantage  # with no discount, a return is one reward
    hidden = 100 * torch.tensor(rollout.obs[..., 0]).flatten()
    assert (reward - hidden).norm() < 0.25 * hidden.norm()


def test_an_off_policy_meta_gradient_follows_the_redistribution_as_it_is_when_sampled():
    learner, rollout = trained(tiny(DDPG, LIRPG, {"meta.redistribute": True}), 15)
    (draw,) = learner.draw(rollout)
    before = learner._batch(draw)[1][0]
    learner.reward.components["extrinsic"].term.unit *= 2
    torch.testing.assert_close(learner._batch(draw)[1][0], 2 * before)
    assert not torch.allclose(before, torch.tensor(draw.rollout.reward))
