"""Our algorithm class in the real rsl_rl."""

import pytest
import torch
from rsl_rl.runners import OnPolicyRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lirpg
from tests.integrations.batches import Aim

OURS, HARMFUL = "lirpg.integrations.rsl_rl:PPO", {"right": 0.2, "wrong": 1}


def runner_of(env, class_name=OURS, memory=None, log_dir=None, normalized=False, **keys):
    model = {"class_name": "MLPModel", "hidden_dims": [8], "obs_normalization": normalized}
    if memory:
        model |= {"class_name": "RNNModel", "rnn_type": memory, "rnn_hidden_dim": 4}
        model["rnn_num_layers"] = 2
    own = {"num_learning_epochs": 1, "num_mini_batches": 2, "gamma": 0.5, "schedule": "fixed"}
    settings = {
        "num_steps_per_env": 8,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": model,
        "algorithm": {"class_name": class_name} | own | keys,
    }
    torch.manual_seed(0)
    return OnPolicyRunner(env, settings, log_dir)


def flat(runner):
    parameters = [*runner.alg.actor.parameters(), *runner.alg.critic.parameters()]
    return torch.nn.utils.parameters_to_vector(parameters)


@pytest.mark.parametrize("memory", [None, "gru", "lstm"])
@pytest.mark.parametrize("learn", [False, True])
def test_weights_that_stay_train_exactly_as_the_summed_reward_does(memory, learn):
    """Learned weights stay too, since their objective is noise."""
    terms = {"right": {"weight": 3, "learn": learn}, "effort": {"weight": -0.3, "learn": learn}}
    ours = runner_of(Aim(noise=True), memory=memory, normalized=True, terms=terms)
    ours.learn(6, init_at_random_ep_len=True)
    summed = Aim(noise=True, paid=lambda extras: 3 * extras["right"] - 0.3 * extras["effort"])
    theirs = runner_of(summed, "PPO", memory, normalized=True)
    theirs.learn(6, init_at_random_ep_len=True)
    assert ours.alg.weights == {"right": 3, "effort": -0.3}
    assert flat(ours).equal(flat(theirs))


@pytest.mark.parametrize("memory", [None, "gru", "lstm"])
def test_the_meta_gradient_is_of_the_probabilities_that_the_actions_had(memory):
    runner, checked = runner_of(Aim(), memory=memory, terms=HARMFUL), []
    update = runner.alg.reward.update

    def checking(log_prob, parameters, inputs, *rest):
        found = log_prob(*(x.flatten(0, 1).clone() for x in inputs)).flatten()
        checked.append(found.allclose(runner.alg.storage.actions_log_prob.flatten(), atol=1e-5))
        return update(log_prob, parameters, inputs, *rest)

    runner.alg.reward.update = checking
    runner.learn(2)
    assert checked == [True, True]


def test_the_slopes_ask_for_more_of_the_objective_and_less_of_a_distraction():
    runner = runner_of(Aim(512), terms={"right": 1, "luck": 1}, meta={"weight_lr": 1e-6})
    runner.learn(2)
    metrics = runner.alg.reward.metrics()
    assert metrics["terms/right/slope"] > 0.8 and metrics["terms/luck/slope"] < -0.8


def test_a_harmful_term_is_lowered_and_the_policy_learns_the_objective():
    keys = {"objective": "right", "meta": {"anchor": 0}, "learning_rate": 0.01}
    runner = runner_of(env := Aim(64, noise=True), terms=HARMFUL, **keys)
    runner.learn(25)
    assert 0 <= runner.alg.weights["wrong"] < 0.1
    assert runner.get_inference_policy()(env.get_observations())[:, 0].sign().equal(env.card)


def test_episodes_that_start_at_a_random_age_give_no_evidence():
    """They differ in length, so a term that is paid at each step would seem to help."""

    class Steady(Aim):
        def draw(self):
            return super().draw().clamp(max=1)  # so that none falls

        def step(self, actions):
            obs, noise, done, extras = super().step(actions)
            return obs, 1 + noise, done, extras | {"alive": torch.ones(self.num_envs)}

    runner = runner_of(Steady(256, noise=True), terms={"alive": 0.01, "luck": 1})
    runner.learn(2, init_at_random_ep_len=True)
    runner.learn(2, init_at_random_ep_len=True)
    assert runner.alg.weights == {"alive": 0.01, "luck": 1} and runner.alg.reward.waiting


def test_weights_are_logged_and_saved_by_the_runner(tmp_path):
    first = runner_of(Aim(64), terms=HARMFUL, log_dir=str(tmp_path))
    first.learn(3)
    used = first.alg.weights["wrong"]
    first.learn(1)
    first.logger.writer.close()
    logged = EventAccumulator(str(tmp_path)).Reload().Scalars("terms/wrong/weight")
    assert (logged[0].value, logged[-1].value) == pytest.approx((1, used)) and used < 1

    second = runner_of(Aim(128), terms=HARMFUL)
    second.load(tmp_path / "model_2.pt", {"actor": True})
    assert second.alg.weights == HARMFUL
    second.load(tmp_path / "model_2.pt")
    assert second.alg.weights == first.alg.weights
    second.learn(1)
    assert second.alg.weights["wrong"] < first.alg.weights["wrong"]


def test_checkpoints_pass_both_ways_between_our_class_and_the_stock_one(tmp_path):
    ours, theirs = runner_of(Aim(), terms=HARMFUL), runner_of(Aim(), "PPO")
    for source, target in [(ours, theirs), (theirs, ours)]:
        source.learn(1)
        source.save(tmp_path / "model.pt")
        target.load(tmp_path / "model.pt")
        assert flat(target).equal(flat(source))


def test_bad_terms_get_one_line_before_the_policy_is_trained():
    with pytest.raises(lirpg.UsageError, match="has no reward manager"):
        runner_of(Aim())
    runner = runner_of(Aim(), terms={"effrot": {}})
    before = flat(runner)
    with pytest.raises(lirpg.UsageError, match=r"Did you mean effort\?"):
        runner.learn(1)
    assert flat(runner).equal(before)
