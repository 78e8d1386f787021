import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from lirpg.inspection import probes
from lirpg.inspection.features import features

ACTIONS = spaces.Box(-1, 1, (2,))


def sample_of(space, action_space=ACTIONS, rows=2000):
    batches = [batch_space(s, rows) for s in (space, action_space, space)]
    for seed, batch in enumerate(batches):
        batch.seed(seed)
    return probes.Transitions(*(batch.sample() for batch in batches), np.zeros(rows))


def sensitivity(reward, space, action_space=ACTIONS, rows=2000):
    of_obs, of_action = list(features(space, "obs")), list(features(action_space, "action"))
    return probes.sensitivity(reward, sample_of(space, action_space, rows), of_obs, of_action)


def test_sensitivity_of_a_linear_reward():
    # Two independent uniforms on [−h, h] differ by h √(2/3) in RMS, times the weight.
    high = np.float32([1, 10, 1])
    changes = sensitivity(lambda o, a, n: o @ [3, 0.1, 0] - 2 * a[:, 1], spaces.Box(-high, high))
    expected = {"obs[0]": 3, "obs[1]": 1, "obs[2]": 0, "action[0]": 0, "action[1]": 2}
    assert changes == pytest.approx({k: v * np.sqrt(2 / 3) for k, v in expected.items()}, rel=0.05)


def test_sensitivity_in_nested_and_discrete_spaces():
    parts = spaces.Tuple([spaces.Discrete(3), spaces.MultiDiscrete([[2, 2]])])
    space = spaces.Dict(a=parts, b=spaces.MultiBinary(1))
    changes = sensitivity(lambda o, a, n: n["a"][1][:, 0, 1] + 2 * a, space, spaces.Discrete(2))
    coin = np.sqrt(0.5)  # two fair coins differ half the time
    expected = {"obs[a][0]": 0, "obs[a][1][0, 0]": 0, "obs[a][1][0, 1]": coin, "obs[b][0]": 0}
    assert changes == pytest.approx(expected | {"action": 2 * coin}, rel=0.05)


def test_an_image_is_probed_in_patches():
    space = spaces.Box(0, 255, (4, 40, 40), np.uint8)
    changes = sensitivity(lambda o, a, n: o[:, 3, 12, 39], space, rows=10)
    assert len(changes) == 64 + 2
    assert [name for name, change in changes.items() if change] == ["obs[0:4, 10:15, 35:40]"]


def test_a_small_grid_is_cut_into_cells_and_not_channels():
    names = [feature.name for feature in features(spaces.Box(0, 1, (7, 7, 20)), "obs")]
    assert (len(names), names[1]) == (49, "obs[0:1, 1:2, 0:20]")


def test_drift_by_hand():
    obs = np.array([-1, 0, 0.5, 0.98])
    sample = probes.Transitions(obs, obs, obs, hidden=3 - 2 * obs)
    flat, moved = probes.drift([(0, lambda o, a, n: 0 * o), (9, lambda o, a, n: o)], sample)
    assert flat[:-1] == (0, 0, 0, 0, 0, 0) and np.isnan(flat.hidden_correlation)
    assert moved == pytest.approx((9, 0.12, np.sqrt(0.5382), -0.85, 0.908, 0.5, -1))


def test_a_heat_map_has_the_first_dimension_across():
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(2)])
    sample = sample_of(space, spaces.Discrete(2), rows=4)._replace(action=np.array([0, 1, 1, 1]))
    heat = probes.heat_map(lambda o, a, n: o[0] + 10 * o[1] + a, sample, *features(space, "obs"))
    assert (heat.x.tolist(), heat.y.tolist()) == ([-1, 0, 1], [0, 1])
    assert (heat.reward - 0.75).tolist() == [[-1, 0, 1], [9, 10, 11]]


def test_a_heat_map_of_an_unbounded_state_covers_what_was_visited():
    space = spaces.Box(np.float32([-np.inf, 0]), np.float32([np.inf, 4]))
    obs = np.float32([[0, 1], [10, 2]])
    sample = probes.Transitions(obs, np.zeros(2), obs, np.zeros(2))
    heat = probes.heat_map(lambda o, a, n: o[:, 0], sample, *features(space, "obs"))
    assert (heat.x[0], heat.x[-1], heat.y[0], heat.y[-1]) == (-1, 11, 0, 4)
