import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import batch_space

import lirpg
from lirpg.envs.spaces import Spaces
from lirpg.plain import pack, unpack
from lirpg.training import validate
from tests.tools import LIRPG, tiny, trained
from tests.toys import AnySpaces, Counter

VECTOR = Box(-1, 1, (3,))
NESTED = Dict(b=Tuple([Discrete(3, start=-1), MultiBinary(2)]), a=Dict(x=VECTOR))
GRID = MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]])
OBSERVATIONS = [
    Box(0, 1, ()),
    Box(-5, 5, (2, 3), np.int64),
    Box(0, 1, (4,), np.float64),
    Box(0, 255, (40, 40, 3), np.uint8),
    Box(0, 255, (2, 8, 8), np.uint8),
    Box(0, 1, (6, 6, 9), bool),
    Discrete(4, start=2, dtype=np.int32),
    GRID,
    MultiBinary([2, 2]),
    NESTED,
]
ACTIONS = [
    Discrete(3, start=-1),
    GRID,
    MultiBinary([2, 2]),
    Box(-2, 5, (2, 2)),
    Box(0, 3, (2,), int),
]
ACTIONS += [Box(-np.inf, np.inf, (1,), np.float64), Box(0, 1, ())]


@pytest.mark.parametrize(
    ("observation_space", "action_space"),
    [(space, ACTIONS[i % 4]) for i, space in enumerate(OBSERVATIONS)]
    + [(VECTOR, space) for space in ACTIONS[4:]],
    ids=str,
)
def test_it_trains_and_the_saved_agent_speaks_the_same_spaces(
    observation_space, action_space, tmp_path
):
    env = {"env.id": lambda: AnySpaces(observation_space, action_space)}
    run = lirpg.train(tiny(LIRPG, env, total_steps=16, eval_every=16, run_dir=tmp_path))
    agent = lirpg.load(run.path)
    assert (agent.observation_space, agent.action_space) == (observation_space, action_space)
    obs, batch = observation_space.sample(), batch_space(observation_space, 5).sample()
    action, actions = agent.predict(obs)[0], agent.predict(batch)[0]
    assert action in action_space and actions.shape == (5, *action_space.shape)
    assert agent.intrinsic_reward(obs, action).shape == ()
    assert agent.intrinsic_reward(batch, actions).shape == (5,)


def test_a_discrete_start_is_kept():
    record = []
    trained(tiny({"env.id": lambda: AnySpaces(VECTOR, Discrete(3, start=-1), record)}), 0, 50)
    assert set(record) == {-1, 0, 1}


def test_ppo_reaches_both_ends_of_uneven_bounds():
    record, space = [], Box(np.float32([0, -3]), np.float32([10, -1]))
    trained(tiny({"env.id": lambda: AnySpaces(VECTOR, space, record)}), 0, 50)
    assert np.min(record, 0).tolist() == [0, -3] and np.max(record, 0).tolist() == [10, -1]


@pytest.mark.parametrize("space", [NESTED, GRID, Discrete(4, start=2)], ids=str)
def test_observations_are_flattened_as_gymnasium_does_it(space):
    spaces = Spaces.from_state_dict(unpack(pack(Spaces(space, VECTOR, True).state_dict())))
    space.seed(0)
    for obs in (space.sample() for _ in range(5)):
        np.testing.assert_array_equal(spaces.encode(obs)[0], gym.spaces.flatten(space, obs))


@pytest.mark.parametrize("space", ACTIONS[:4], ids=str)
def test_actions_survive_a_round_trip(space):
    spaces, batch = Spaces(VECTOR, space, True), batch_space(space, 6).sample()
    np.testing.assert_allclose(
        spaces.decode_actions(spaces.encode_actions(batch, 6)), batch, atol=1e-6
    )


class Sloppy(Counter):
    """One float64 array reused for every observation, and arrays for the reward and the flags."""

    def reset(self, *, seed=None, options=None):
        self.obs = getattr(self, "obs", np.zeros((1, 1)))
        self.obs[:] = self.t = 0
        return self.obs, {}

    def step(self, action):
        self.obs += 1
        return self.obs, np.array([2]), self.obs[0] == 3, 0, {"anything": object()}


def test_a_sloppy_environment_gives_clean_data():
    _, rollout = trained(tiny({"env.id": Sloppy}), 0, 4)
    assert rollout.obs[0, :, 0, 0].tolist() == [0, 1, 2, 0]
    assert rollout.next_obs[0, :, 0, 0].tolist() == [1, 2, 3, 1]
    assert (rollout.reward == 2).all()


def changed(**methods):
    return type("Changed", (Counter,), methods)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (lambda: AnySpaces(Dict(name=Text(5)), VECTOR), r"\['name'\] is a gymnasium Text"),
        (lambda: AnySpaces(VECTOR, Tuple([VECTOR])), "action space is a Tuple"),
        (changed(step=lambda s, a: ([0], 1, False, {})), "terminated, truncated"),
        (changed(step=lambda s, a: ([0], [1, 2], False, False, {})), "one reward"),
        (changed(step=lambda s, a: ([0, 0], 1, False, False, {})), "does not fit"),
        (changed(reset=lambda s, seed: np.zeros(1)), r"\(observation, info\)"),
        (changed(reset=lambda s: (np.zeros(1), {})), r"reset\(seed"),
        (lambda: gym.make_vec("CartPole-v1"), "env.num_envs"),
    ],
)
def test_the_rest_is_refused_by_name(env, words):
    with pytest.raises(lirpg.UsageError, match=words):
        validate(tiny({"env.id": env}))
