"""mjlab itself. It pins another MuJoCo, so this runs only in an environment that has it."""

from dataclasses import asdict

import pytest
import torch

import lirpg

pytest.importorskip("mjlab")
GO1 = "Mjlab-Velocity-Flat-Unitree-Go1"


def test_a_reward_manager_gives_the_terms_their_weights_and_the_objective():
    import mjlab.tasks  # noqa: F401 (it registers the tasks)
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
    from mjlab.tasks.registry import load_env_cfg, load_rl_cfg

    task = load_env_cfg(GO1)
    task.scene.num_envs = 2
    env = RslRlVecEnvWrapper(ManagerBasedRlEnv(task, "cpu"))
    manager = env.unwrapped.reward_manager

    def one_step(**keys):
        """Our algorithm, the reward that it stored, the environment's, and each term's part."""
        config = asdict(load_rl_cfg(GO1))
        config["algorithm"] |= {"class_name": "lirpg.integrations.rsl_rl:PPO"} | keys
        algorithm = MjlabOnPolicyRunner(env, config).alg
        with torch.inference_mode():
            step = env.step(algorithm.act(env.get_observations()))
            algorithm.process_env_step(*step)
        parts = {
            name: env.unwrapped.step_dt * x for name, (x,) in manager.get_active_iterable_terms(0)
        }
        return algorithm, algorithm.storage.rewards[0, 0].item(), step[1][0].item(), parts

    algorithm, stored, paid, _ = one_step()
    assert algorithm.weights["foot_slip"] == -0.1 and stored == pytest.approx(paid, abs=1e-6)

    cost = {"key": "action_rate_l2", "weight": 3 * manager.get_term_cfg("action_rate_l2").weight}
    terms = {"upright": {}, "cost": cost, "own": {"kind": "extrinsic", "weight": 10}}
    _, stored, _, parts = one_step(terms=terms, objective="action_rate_l2")
    assert parts["action_rate_l2"] < 0 < parts["upright"]
    assert stored == pytest.approx(parts["upright"] + 13 * parts["action_rate_l2"], abs=1e-6)

    with pytest.raises(lirpg.UsageError, match="does not compute air_time"):
        one_step(terms={"air_time": {}})
