"""Which observations are images, and what the networks make of them."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from torch import nn

import lirpg
from lirpg.envs.spaces import Spaces
from lirpg.networks.layers import Trunk
from lirpg.runs.folder import RunFolder
from lirpg.training import validate
from tests.tools import LIRPG, tiny
from tests.toys import AnySpaces


def pixels(*shape):
    return Box(0, 255, shape, np.uint8)


def convolved(space, obs, channels="auto"):
    """What the first convolution is given."""
    spaces, seen = Spaces(space, Discrete(2), True, channels), []
    trunk = Trunk(spaces.obs)
    first = next((m for m in trunk.modules() if isinstance(m, nn.Conv2d)), nn.Identity())
    first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].numpy()))
    assert trunk(torch.tensor(spaces.encode(obs)).float()).shape == (1, trunk.size)
    return seen[0] if seen else None


@pytest.mark.parametrize(
    ("shape", "setting", "axes"),
    [
        ((40, 44), "auto", "hw"),
        ((4, 40, 44), "auto", "chw"),
        ((40, 44, 3), "auto", "hwc"),
        ((7, 7, 20), "auto", "hwc"),
        ((20, 7, 7), "auto", "chw"),
        ((4, 40, 44, 3), "auto", "thwc"),
        ((4, 3, 40, 44), "auto", "tchw"),
        ((6, 7, 12), "last", "hwc"),
        ((12, 6, 7), "first", "chw"),
        ((4, 4, 16), "last", "hwc"),
        ((40, 44, 3), "none", None),
        ((4, 128), "auto", None),
    ],
)
def test_each_plane_reaches_the_cnn_whole(shape, setting, axes):
    obs = pixels(*shape).sample()
    planes = convolved(pixels(*shape), obs, setting)
    if axes is None:
        assert planes is None
    else:
        wanted = np.einsum(f"{axes}->{''.join(a for a in 'tchw' if a in axes)}", obs)
        assert np.array_equal(planes, wanted.reshape(-1, *wanted.shape[-2:]))


def test_an_image_in_a_dict_gets_a_cnn():
    space = Dict(a=Discrete(3), image=pixels(8, 9, 3), z=Box(0, 1, (2,)))
    obs = space.sample()
    assert np.allclose(convolved(space, obs), obs["image"].transpose(2, 0, 1) / 255)
    trunk = Trunk(Spaces(space, Discrete(2), True).obs)
    inputs = torch.rand(1, 3 + 216 + 2)
    assert torch.equal(trunk(inputs)[0, [0, 1, 2, -2, -1]], inputs[0, [0, 1, 2, -2, -1]])


def board():
    return AnySpaces(Box(0, 1, (6, 7, 12)), Discrete(2))


def test_a_run_says_which_network_it_chose(tmp_path, capsys):
    lirpg.train(tiny({"env.id": board, "network.channels": "last"}, run_dir=tmp_path / "run"))
    assert "MinAtar's CNN on 12 planes of 6 by 7, channels last" in capsys.readouterr().err


def test_a_channel_axis_needs_an_image():
    with pytest.raises(lirpg.UsageError, match=r"network.channels=last needs an image.*\(4,\)"):
        validate(tiny({"network.channels": "last"}))


def frames():
    return AnySpaces(pixels(2, 8, 8, 3), Discrete(2))


def test_a_stored_run_keeps_the_network_that_it_began_with(tmp_path, monkeypatch):
    settings = {"env.id": frames, "total_steps": 16, "run_dir": tmp_path / "run"}
    with monkeypatch.context() as patch:
        patch.setattr("lirpg.envs.spaces.channel_order", lambda *_: "none")
        folder = RunFolder(lirpg.train(tiny(LIRPG, settings)).path)
    assert lirpg.resume(folder.path, total_steps=32).summary["steps"] == 32
    modules = lirpg.load(folder.path).networks.values()
    assert not any(isinstance(m, nn.Conv2d) for module in modules for m in module.modules())


class Gives(gym.Env):
    action_space = Discrete(2)

    def __init__(self, space, obs):
        self.observation_space, self.obs = space, obs

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, action):
        return self.obs, 0.0, False, False, {}


@pytest.mark.parametrize(
    ("space", "obs", "words"),
    [
        (pixels(3, 8, 8), pixels(8, 8, 3).sample(), r"\(3, 8, 8\), and \(8, 8, 3\) came"),
        (Box(0, 1, (2, 3)), np.zeros((3, 2)), r"\(2, 3\), and \(3, 2\) came"),
        (Dict(a=pixels(3, 8, 8)), {"a": pixels(8, 8, 3).sample()}, r"\(8, 8, 3\) came"),
        (pixels(3, 8, 8), np.full((3, 8, 8), 0.5), "uint8 from 0 to 255, and float64 from 0.5"),
        (pixels(3, 8, 8), np.full((3, 8, 8), 300), "int64 from 300"),
        (pixels(3, 8, 8), np.full((3, 8, 8), np.nan), "from nan"),
        (Box(0, 1, (2,)), np.array([1j, 0]), "complex128 came"),
    ],
)
def test_what_would_be_spoiled_is_refused(space, obs, words):
    with pytest.raises(lirpg.UsageError, match=words):
        validate(tiny({"env.id": lambda: Gives(space, obs)}))


@pytest.mark.parametrize(
    "obs", [np.full((8, 8), 7), np.full((8, 8, 1), 7.0), np.full(64, 7), [[7] * 8] * 8]
)
def test_what_has_one_reading_is_accepted(obs):
    encoded = Spaces(pixels(8, 8, 1), Discrete(2), True).encode(obs)
    assert encoded.shape == (1, 8, 8, 1) and encoded.dtype == np.uint8 and (encoded == 7).all()


class Doors(Gives):
    """The observation is the mask."""

    action_space = Discrete(3)

    def __init__(self):
        super().__init__(MultiBinary(3), np.array([0, 1, 1]))

    def step(self, action):
        assert self.obs[action], "that door is shut"
        return super().step(action)


class Masked(nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(3, 3)

    def forward(self, obs):
        return super().forward(obs).masked_fill(obs == 0, -torch.inf)


def test_only_the_policys_actions_reach_the_environment(tmp_path):
    config = tiny({"env.id": Doors, "network.policy": Masked}, run_dir=tmp_path / "run")
    assert lirpg.train(config).summary["status"] == "finished"
