"""`LearnWeights` in the real Stable-Baselines3."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import lirpg
from lirpg.integrations.sb3 import LearnWeights
from tests.rewards.games import Guess, Pedal

HARMFUL = {"right": 0.2, "wrong": 1}


class Paying(gym.Wrapper):
    """Pays `paid(info)`. Some episodes end in a fall, and the others at the time limit."""

    def __init__(self, env, paid):
        super().__init__(env)
        self.paid = paid

    def step(self, action):
        obs, _, _, truncated, info = self.env.step(action)
        return obs, self.paid(info), self.np_random.random() < 0.1, truncated, info


def model_of(envs, algorithm=PPO, policy="MlpPolicy", **keys):
    own = {"n_steps": 32, "batch_size": 128, "n_epochs": 1} if algorithm is PPO else {}
    keys = {"policy_kwargs": {"net_arch": [8]}, "gamma": 0.5} | own | keys
    return algorithm(policy, envs, seed=0, device="cpu", **keys)


def guesses(count=16, **keys):
    return DummyVecEnv([lambda: Guess(**keys)] * count)


def flat(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


def summed(info):
    return 3 * info["speed"] - 0.25 * info["effort"]


FIXED = {"speed": {"weight": 3, "learn": False}, "effort": {"weight": -0.25, "learn": False}}


@pytest.mark.parametrize("algorithm", [PPO, A2C])
@pytest.mark.parametrize("normalized", [False, True])
def test_fixed_weights_train_exactly_as_the_summed_reward_does(algorithm, normalized):
    def trained(paid, callback):
        envs = DummyVecEnv([lambda: Paying(Pedal(), paid)] * 4)
        model = model_of(VecNormalize(envs) if normalized else envs, algorithm)
        for anew in (True, False, True):
            model.learn(300, callback, reset_num_timesteps=anew)
        return flat(model)

    ours = trained(lambda info: 100 * info["effort"], LearnWeights(FIXED))
    assert ours.equal(trained(summed, None))


def test_rewards_that_are_whole_numbers_do_not_round_the_sum():
    def trained(paid, callback):
        envs = SubprocVecEnv([lambda: Paying(Pedal(), paid)] * 2, "fork")
        model = model_of(envs, batch_size=64).learn(128, callback)
        envs.close()
        return flat(model)

    torch.testing.assert_close(trained(lambda _: 1, LearnWeights(FIXED)), trained(summed, None))


def test_until_a_weight_moves_learning_them_disturbs_nothing(capsys):
    def trained(learn):
        callback = LearnWeights({n: {"weight": w, "learn": learn} for n, w in HARMFUL.items()})
        model = model_of(guesses(noise=True)).learn(4096, callback)
        assert callback.weights == HARMFUL
        return flat(model)

    assert trained(True).equal(trained(False))
    assert capsys.readouterr().err.count("no evidence that the objective depends") == 1


@pytest.mark.parametrize(("algorithm", "lr"), [(PPO, 0.02), (A2C, 0.002)])
def test_a_harmful_term_is_lowered_and_the_policy_learns_the_objective(algorithm, lr):
    callback = LearnWeights(HARMFUL, "right", meta={"anchor": 0})
    model = model_of(VecNormalize(guesses(noise=True), norm_obs=False), algorithm, learning_rate=lr)
    model.learn(10_000, callback)
    assert 0 <= callback.weights["wrong"] < 0.1
    assert model.predict(np.float32([[-1], [1]]), deterministic=True)[0].tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", [PPO, A2C])
def test_the_slopes_ask_for_more_of_the_objective_and_less_of_a_distraction(algorithm):
    callback = LearnWeights({"right": 1, "one": 1}, meta={"weight_lr": 1e-6})
    model_of(VecNormalize(guesses()), algorithm).learn(1536, callback)
    metrics = callback.reward.metrics()
    assert metrics["terms/right/slope"] > 0.8 and metrics["terms/one/slope"] < -0.8


def test_dict_observations_and_state_dependent_noise():
    space = gym.spaces.Dict(card=Pedal.observation_space, suit=gym.spaces.Discrete(3))

    def make():
        return gym.wrappers.TransformObservation(Pedal(), lambda x: {"card": x, "suit": 2}, space)

    callback = LearnWeights({"speed": {"weight": -1}, "effort": -0.1}, meta={"anchor": 0})
    model_of(DummyVecEnv([make] * 16), policy="MultiInputPolicy", use_sde=True).learn(
        2048, callback
    )
    assert callback.weights["speed"] > -0.5


def test_weights_reach_the_logger_even_with_long_names_that_begin_alike(tmp_path, capsys):
    long = "a_name_that_is_long_enough"
    callback = LearnWeights({f"{long}_to_be_cut_{key}": {"key": key} for key in HARMFUL})
    model = model_of(guesses())
    model.set_logger(configure(str(tmp_path), ["csv", "stdout"]))
    model.learn(1536, callback)
    log = pd.read_csv(tmp_path / "progress.csv")
    for name, weight in callback.weights.items():
        assert log[f"terms/{name}/weight"].iloc[-1] == pytest.approx(weight)
    assert log[f"terms/{long}_to_be_cut_wrong/correlation"].iloc[-1] == pytest.approx(-1)
    assert long in capsys.readouterr().out


def test_weights_are_saved_with_the_model_and_go_on_from_there(tmp_path):
    first, second = LearnWeights(HARMFUL), LearnWeights(HARMFUL)
    model_of(guesses()).learn(1024, first).save(tmp_path / "model")
    model = PPO.load(tmp_path / "model", guesses(32), device="cpu")
    assert type(model.lirpg_weights) is dict  # and so it opens without lirpg
    model.learn(0, second)
    assert second.weights == first.weights != HARMFUL
    model.learn(1024, second)
    assert second.weights["wrong"] < first.weights["wrong"]
    model_of(guesses()).learn(0, second)
    assert second.weights == HARMFUL


@pytest.mark.parametrize(
    ("terms", "objective", "message"),
    [
        ({"rihgt": {}}, None, r"Did you mean right\?"),
        ({"right": {}}, "won", r"objective reads info\['won'\], which the environment has not"),
        ({"pair": {}}, None, r"needs one number.*pair\.0"),
    ],
)
def test_a_bad_key_gets_one_line_before_the_policy_is_trained(terms, objective, message):
    class Paired(Guess):
        def play(self, action):
            return 0, False, {"right": 1.0, "pair": np.zeros(2)}

    model = model_of(DummyVecEnv([Paired] * 4))
    before = flat(model)
    with pytest.raises((lirpg.UsageError, lirpg.RunError), match=message) as error:
        model.learn(1000, LearnWeights(terms, objective))
    assert "\n" not in str(error.value) and flat(model).equal(before)


def test_another_algorithm_is_refused():
    with pytest.raises(lirpg.UsageError, match="works with PPO and A2C, not DQN"):
        DQN("MlpPolicy", Guess(), buffer_size=10).learn(10, LearnWeights(HARMFUL))
