"""An exported policy acts as its agent does, in a process that has no lirpg."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space
from torch import nn

import lirpg
from lirpg.cli import main
from lirpg.runs import checkpoint
from lirpg.runs.folder import RunFolder
from tests.tools import tiny

BOUNDED = Box(np.float32([-3, 0, 2]), np.float32([1, 5, 2]))
VECTOR = Box(-30, 50, (3,), np.float64)
FLAT = Dict(a=Box(-1, 9, (1,)), b=Box(-5, 1, (1,)), c=Box(0, 3, (1,), np.int32))
# The keys of a batch are sorted, and reach a .pt2 file reversed. Nested parts need their order.
NESTED = Dict(
    slots=MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]),
    keys=MultiBinary([2, 2]),
    camera=Box(0, 255, (6, 6, 2), np.uint8),
    arm=Tuple([VECTOR, Discrete(3, start=-1), Box(0, 1, ())]),
)
# The learner, the observations, the actions, and more settings.
CASES = {
    "nested": (
        "ppo",
        NESTED,
        MultiDiscrete([[2, 3], [4, 2]], np.int32, start=[[1, 0], [-2, 5]]),
        {},
    ),
    "pixels": ("a2c", Box(0, 255, (2, 36, 36, 3), np.uint8), Discrete(4, start=-2), {}),
    "switches": ("a2c", Discrete(5, start=3), MultiBinary([2, 3]), {}),
    "half-bounded": ("ppo", FLAT, Box(0, np.inf, (2, 2), np.float64), {"network.policy": "Own"}),
    "unsquashed": ("ddpg", Tuple([VECTOR, Discrete(2)]), BOUNDED, {"ddpg.action_bounds": "invert"}),
    "whole": ("td3", Box(0, 1, (5, 5, 2), bool), Box(-9, 9, (2,), np.int64), {}),
    "squashed": ("sac", VECTOR, BOUNDED, {"env.normalize_obs": True}),
}

ELSEWHERE = """
import pickle, sys
sys.modules["lirpg"] = sys.modules["tests"] = None
suffix, jobs = sys.argv[1], pickle.load(sys.stdin.buffer)
if suffix == "onnx":
    sys.modules["torch"] = None
    import onnxruntime

    def named(obs, name="obs"):
        if not isinstance(obs, dict | tuple):
            return {name: obs}
        parts = obs.items() if isinstance(obs, dict) else enumerate(obs)
        return {k: v for key, part in parts for k, v in named(part, f"{name}.{key}").items()}

    def load(path):
        session = onnxruntime.InferenceSession(path)
        return lambda obs: session.run(["action"], named(obs))[0]
else:
    import torch

    def tensors(obs):
        if isinstance(obs, dict):
            return {key: tensors(obs[key]) for key in reversed(obs)}
        return tuple(map(tensors, obs)) if isinstance(obs, tuple) else torch.from_numpy(obs)

    def load(path):
        module = torch.export.load(path).module()
        return lambda obs: module(tensors(obs)).numpy()
pickle.dump([list(map(load(path), batches)) for path, batches in jobs], sys.stdout.buffer)
"""


class Anything(gym.Env):
    def __init__(self, case):
        self.observation_space, self.action_space = CASES[case][1:3]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, True, {}


class Own(nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(4, 4)
        self.embed, self.attend = (
            nn.Linear(3, 4),
            nn.TransformerEncoderLayer(4, 2, 4, batch_first=True),
        )

    def forward(self, obs):
        return super().forward(self.attend(self.embed(obs.view(len(obs), 1, 3)))[:, 0])


class Branching(Own):
    def forward(self, obs):
        return super().forward(obs if obs.sum() > 0 else -obs)


class Noisy(Own):
    def forward(self, obs):
        return super().forward(obs) + torch.rand(4) + 9


def trained(case, folder, **more):
    algo, _, _, keys = CASES[case]
    keys = keys | more | {"env.factory": Anything, "env.kwargs": {"case": case}}
    if "network.policy" in keys:
        keys["network.policy"] = globals()[keys["network.policy"]]
    small = {"sac.hidden": [8], "sac.buffer_size": 64} if algo == "sac" else {}
    run = lirpg.train(tiny(keys, small, algo=algo, total_steps=16, run_dir=folder))
    return str(run.path)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Their weights are drawn large, so that actions vary and some pass their bounds."""
    folders = {case: trained(case, tmp_path_factory.mktemp(case)) for case in CASES}
    generator = torch.Generator().manual_seed(0)
    for folder in folders.values():
        saved = checkpoint.read(path := Path(folder, "checkpoint.pt"))
        for model in saved["learner"]["models"].values():
            for weight in (w for w in model["weights"].values() if w.ndim > 1):
                weight.normal_(0, 1.5 * weight[0].numel() ** -0.5, generator=generator)
                weight -= weight.flatten(1).mean(1).view(-1, *[1] * (weight.ndim - 1))
        checkpoint.save(RunFolder(path.parent), saved)
    return folders


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_an_exported_policy_acts_as_the_agent(runs, tmp_path, capfd, suffix):
    if suffix == "onnx":
        pytest.importorskip("onnxruntime")
    else:  # ONNX is converted from the same program, so a few cases show that it is saved whole
        runs = {case: runs[case] for case in ("nested", "half-bounded", "squashed")}
    jobs = []
    for case, run in runs.items():
        assert main(["export", run, f"--out={tmp_path}/new/{case}.{suffix}"]) == 0
        spaces = [batch_space(CASES[case][1], size) for size in (1, 70)]
        batches = [space.seed(1) and space.sample() for space in spaces]
        if CASES[case][1] is VECTOR:
            batches[1][:5] *= 100  # past the normaliser's clip
        jobs.append((f"{tmp_path}/new/{case}.{suffix}", batches))
        assert str(Path(lirpg.__file__).parent).encode() not in Path(jobs[-1][0]).read_bytes()
    out, err = capfd.readouterr()
    assert "obs.arm.0: float64 [batch, 3]\n" in out and not err
    command = [sys.executable, "-I", "-c", ELSEWHERE, suffix]
    done = subprocess.run(command, input=pickle.dumps(jobs), stdout=subprocess.PIPE, check=True)
    for case, (_, batches), actions in zip(runs, jobs, pickle.loads(done.stdout), strict=True):
        agent = lirpg.load(runs[case])
        for obs, action in zip(batches, actions, strict=True):
            expected = agent.predict(obs, deterministic=True)[0]
            np.testing.assert_allclose(action, expected, 0, 1e-5, err_msg=case, strict=True)
        assert len(np.unique(expected, axis=0)) > 1, case


@pytest.mark.parametrize(
    ("file", "says"), [("policy.pt", ".onnx or .pt2"), ("policy.onnx", "the 'export' extra")]
)
def test_a_wrong_suffix_or_a_missing_extra(runs, tmp_path, monkeypatch, capsys, file, says):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", runs["switches"], f"--out={tmp_path / file}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert says in line and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("network", "says"), [("Branching", "must not branch"), ("Noisy", "does not act as")]
)
def test_a_network_that_cannot_be_traced_replaces_no_file(tmp_path, capfd, network, says):
    run = trained("half-bounded", tmp_path / "run", **{"network.policy": network})
    (tmp_path / "policy.pt2").write_text("earlier")
    capfd.readouterr()
    assert main(["export", run, f"--out={tmp_path}/policy.pt2"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert says in line and (tmp_path / "policy.pt2").read_text() == "earlier"


def test_a_run_over_lifetimes_has_no_policy(tmp_path, capsys):
    run = Path(__file__).parents[1] / "pinned/format_2/lifetimes"
    assert main(["export", str(run), f"--out={tmp_path}/policy.pt2"]) == 2
    assert "no one policy" in capsys.readouterr().err
