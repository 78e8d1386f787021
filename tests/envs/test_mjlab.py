"""mjlab itself. It pins another MuJoCo, so these run only in an environment that has it."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import lirpg
from lirpg.cli import main
from lirpg.engine.building import open_envs
from lirpg.errors import UsageError
from lirpg.training.launch import isolated, validate
from lirpg.training.preparing import state_for
from tests.envs.collecting import unstacked
from tests.tools import flags

pytest.importorskip("mjlab")
GO1 = {"task": "Mjlab-Velocity-Flat-Unitree-Go1", "seconds": 0.1}  # five steps


def test_the_terms_of_its_reward_manager_add_up_to_its_reward(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments/examples")
    own = {"env.vector_factory": "mjlab_task:make", "env.kwargs": GO1}
    assert main(["terms", *flags(own), f"--out={tmp_path / 'terms.yaml'}"]) == 0
    config = lirpg.load_config(tmp_path / "terms.yaml")
    assert (config.terms["foot_slip"].weight, config.terms["foot_slip"].learn) == (-0.1, True)
    with isolated(config):
        state = state_for(config)
        with closing(open_envs(state)) as collector:
            state.start(0)
            rollout, hidden, episodes, _ = unstacked(collector.collect(state.learner, 12))
        summed = sum(term.weight * rollout.info[name] for name, term in config.terms.items())
        np.testing.assert_allclose(summed, hidden, 1e-4, 1e-6)
        assert [length for *_, length in episodes] == [5] * 4 and not rollout.terminated.any()
        assert state.spaces.keys == {"policy": ["actor"], "critic": ["critic"]}
        # The time limit's own observation, which is neither the one before nor the reset's.
        assert (rollout.next_obs[4] != rollout.obs[4]).any()
        assert (rollout.next_obs[4] != rollout.obs[5]).any()

        config.terms["foot_slip"].weight = 1.0
        validate(config)
        assert "the reward manager's is -0.1" in capsys.readouterr().err
        config.terms["air_time"].learn = True
        with pytest.raises(UsageError, match="does not compute air_time"):
            validate(config)
