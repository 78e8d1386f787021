import json
import os
import signal

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image

import lirpg
from lirpg.cli import main
from lirpg.config.settings import group_name
from lirpg.rewards.term import Steps
from tests import tools
from tests.lifetimes.families import HERE, MLP, NETWORK, OWN, OWN_NETWORKS, PPO, TINY, Doors, tiny

GRID = {"env.id": "lirpg/Rooms-v0", "env.kwargs": TINY["env.kwargs"]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return lirpg.train(tiny(run_dir=tmp_path_factory.mktemp("life") / "run", eval_every=400))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        OWN | MLP | {"a2c.optimizer": "adam", "a2c.lr": 0.01},
        {"intrinsic.kind": "count"},
        PPO | OWN_NETWORKS | {"env.reward_delay": 2},
        PPO | OWN | NETWORK,
    ],
    ids=["tensors", "gymnasium", "baseline", "ppo with own networks", "ppo in gymnasium"],
)
def test_a_run_that_is_signalled_resumes_bit_for_bit(tmp_path, keys):
    whole = lirpg.train(tiny(keys, run_dir=tmp_path / "whole"))
    with pytest.raises(lirpg.Interrupted):
        config = tiny(keys, run_dir=tmp_path / "cut")
        lirpg.train(config, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    resumed = lirpg.resume(tmp_path / "cut")
    tools.assert_same_run(whole.path, resumed.path)
    assert whole.summary["episode_returns"] == resumed.summary["episode_returns"]


def test_lives_that_cannot_be_replayed_are_replaced_with_a_word(tmp_path, capsys):
    lirpg.train(tiny(OWN, {"env.kwargs": {"unruly": True}}, run_dir=tmp_path / "a", total_steps=30))
    assert lirpg.resume(tmp_path / "a", total_steps=200).summary["status"] == "finished"
    assert "6 of the lives went differently" in capsys.readouterr().err


def test_a_task_drawn_from_the_global_generator_is_resumed_exactly(tmp_path):
    keys = OWN | {"env.kwargs": {"global_rng": True}, "log_every": 240}
    whole = lirpg.train(tiny(keys, run_dir=tmp_path / "whole", total_steps=480))
    lirpg.train(tiny(keys, run_dir=tmp_path / "cut", total_steps=240))
    resumed = lirpg.resume(tmp_path / "cut", total_steps=480)
    assert resumed.summary["episode_returns"] == whole.summary["episode_returns"]


@pytest.mark.parametrize(
    ("keys", "idle"),
    [
        ({"intrinsic.kind": "count"}, {"lifetime.cell": "lstm"}),
        ({"intrinsic.kind": "none", "lifetime.learner": "q_learning"}, {"a2c.value_coef": 1}),
    ],
)
def test_an_override_that_these_agents_or_this_reward_ignore_is_named(keys, idle, capsys):
    lirpg.load_config("lifetime/rooms", keys)
    lirpg.load_config("lifetime/rooms", idle)
    assert not capsys.readouterr().err
    lirpg.load_config("lifetime/rooms", keys | idle)
    assert f"{next(iter(idle))} does nothing" in capsys.readouterr().err


def test_a_gymnasium_family_has_whole_lives_and_every_step_counted(tmp_path):
    def forget(_):
        Doors.lives.clear()

    keys = {"env.log": ["hint"], "terms.hint": {"learn": True}, "env.reward_delay": "episode"}
    run = lirpg.train(tiny(OWN, keys, run_dir=tmp_path / "a", total_steps=480), forget)
    assert (run.summary["episodes"], run.summary["steps"]) == (60, 480)
    assert run.summary["info/hint"] == 0.5 and run.summary["weights"]["hint"] != 1
    assert lirpg.load(run.path).lifetimes(70).shape == (70, 4)
    assert [count for count in Doors.lives if count != [0]] == [[4]] * 70


def test_a_weight_that_lives_share_stays_between_min_and_max(tmp_path):
    keys = {"terms.hint": {"learn": True, "min": 0.99999, "max": 1.00001}}
    run = lirpg.train(tiny(OWN, keys, run_dir=tmp_path, total_steps=480))
    assert 0 < abs(run.summary["weights"]["hint"] - 1) < 1.1e-5


def test_the_logs_hold_whole_lives(run):
    rows = np.loadtxt(run.path / "episodes.csv", delimiter=",", skiprows=1)
    assert set(rows[:, 1]) <= {0, 0.25, 0.5, 0.75, 1} and len(rows) > 30
    summary = run.summary
    assert summary["final_return"] == pytest.approx(rows[-100:, 1].mean())
    assert summary["final_return"] == pytest.approx(np.mean(summary["episode_returns"]), abs=1e-4)
    assert summary["success_rate"] == pytest.approx(summary["final_return"])
    assert {"eval/return", "meta/grad_norm", "meta/value_loss"} <= set(tools.metrics(run.path)[1])


def test_eval_report_and_inspect(run, tmp_path, capsys):
    assert main(["eval", str(run.path), "--lifetimes=40"]) == 0
    mean = lirpg.load(run.path).lifetimes(40).mean()
    assert f"mean return {mean:.4f}" in capsys.readouterr().out
    assert main(["eval", str(run.path), "--episodes=3"]) == 2
    assert main(["eval", str(run.path), "--lifetimes=100000000"]) == 2
    assert main(["report", str(run.path), f"--out={tmp_path / 'report'}"]) == 0
    lines = (tmp_path / "report/lives.csv").read_text().splitlines()[1:]
    assert [float(line.split(",")[3]) for line in lines] == run.summary["episode_returns"]
    assert main(["inspect", str(run.path), f"--out={tmp_path / 'life'}"]) == 0
    assert Image.open(tmp_path / "life/life.gif").n_frames == 4
    life, maps = (
        np.loadtxt(tmp_path / f"life/{n}.csv", delimiter=",", skiprows=1) for n in ("life", "maps")
    )
    assert maps[:, 3].sum() == life[:, 2].sum() and maps[:, 5].sum() == 4
    with pytest.raises(lirpg.UsageError, match=r"intrinsic\.load_from"):
        lirpg.load(run.path).predict(np.eye(4)[0])


def test_an_edited_config_is_refused(tmp_path):
    run = lirpg.train(tiny(run_dir=tmp_path / "a", total_steps=30))
    tools.edit(run.path / "config.yaml", "objective: lifetime", "objective: episode")
    with pytest.raises(lirpg.UsageError, match=r"lifetime\.objective"):
        lirpg.load(run.path)


def test_the_wrapper_carries_the_memory_until_a_new_life(run):
    env = lirpg.RewardWrapper(gym.make("lirpg/Rooms-v0", **TINY["env.kwargs"]), run.path)
    lives = []
    for _ in range(2):
        obs, rows = env.reset(seed=1, options={"new_task": True})[0], []
        for action in [1, 3, 0, 2] * 3:
            then, reward, terminated, truncated, info = env.step(action)
            ends = terminated, terminated or truncated
            rows.append((obs, action, then, np.float32(info["extrinsic_reward"]), *ends, reward))
            obs = env.reset()[0] if ends[1] else then
        lives.append(
            [torch.tensor(np.array(column))[:, None] for column in zip(*rows, strict=True)]
        )
    term = lirpg.load(run.path).terms["intrinsic"]
    whole, _ = term(Steps(*lives[0][:6], {}), term.initial_memory()[None])
    assert torch.equal(lives[0][6], lives[1][6])
    assert torch.allclose(lives[0][6].float(), whole, atol=1e-6)


def test_the_wrapper_pays_a_runs_terms(tmp_path):
    terms = {"terms.hint.weight": 4, "terms.alive": {"kind": "constant", "weight": -0.5}}
    config = tools.tiny(OWN, terms, {"env.normalize_reward": False}, run_dir=tmp_path / "a")
    env = lirpg.RewardWrapper(Doors(), lirpg.train(config).path)
    env.reset()
    assert [env.step(1)[1] for _ in range(2)] == [0.5, 1.5]


def test_stable_baselines_trains_on_the_wrapper(run):
    from stable_baselines3 import A2C

    env = lirpg.RewardWrapper(gym.make("lirpg/Rooms-v0", **TINY["env.kwargs"]), run.path)
    A2C("MlpPolicy", env, seed=0).learn(20)
    assert env._parts[0].memory[0, -1] >= 6  # episodes that it remembers


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_the_reward_teaches_one_agent_with_its_memory(run, tmp_path, algo):
    keys = {"algo": algo, "intrinsic.load_from": run.path, "total_steps": 48}
    taught = lirpg.load(lirpg.train(tools.tiny(GRID, keys, run_dir=tmp_path / "a")).path)
    theirs, ours = (a.terms["intrinsic"].state_dict() for a in (lirpg.load(run.path), taught))
    assert all(torch.equal(theirs[name], ours[name]) for name in theirs)
    assert taught._parts["intrinsic"].memory[:, -1].min() >= 8


def test_the_reward_teaches_q_learners_whose_actions_are_permuted(run, tmp_path):
    keys = {"intrinsic.load_from": run.path, "lifetime.learner": "q_learning"}
    keys |= {"env.kwargs": TINY["env.kwargs"] | {"permute_actions": True}}
    taught = lirpg.train(tiny(keys, run_dir=tmp_path / "a"))
    assert not any(name.startswith("meta/") for name in tools.metrics(taught.path)[-1])
    obs = np.eye(4, dtype=np.float32)
    rewards = [lirpg.load(r.path).intrinsic_reward(obs, [0] * 4) for r in (run, taught)]
    assert np.array_equal(*rewards)


def test_frozen_and_memoryless_rewards_are_so(tmp_path):
    keys = {"meta.frozen": True, "intrinsic.memory": False}
    agent = lirpg.load(lirpg.train(tiny(keys, run_dir=tmp_path / "a")).path)
    (_, first), *_, (_, last) = agent.reward_history()
    assert agent.terms["intrinsic"].initial_memory() is None
    assert first(np.eye(4)[0], 0) == last(np.eye(4)[0], 0)


def test_one_agent_can_learn_a_reward_with_memory(tmp_path):
    config = tools.tiny(tools.LIRPG, {"intrinsic.memory": True}, run_dir=tmp_path / "a")
    agent = lirpg.load(lirpg.train(config).path)
    assert agent.terms["intrinsic"].initial_memory() is not None
    assert tools.metrics(tmp_path / "a")[-1]["meta/grad_norm"] > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algo": "td3"}, "algo=a2c or algo=ppo"),
        ({"network.policy": f"{HERE}:Policy"}, "lifetime.agent=network"),
        ({"env.num_envs": 4}, "lifetime.parallel"),
        ({"env.normalize_obs": True}, "between lives"),
        ({"meta.outer_data": "held_out"}, "does not apply"),
        ({"terms.x.learn": "state"}, "learn=state"),
        ({"lifetime.parallel": 1e6}, "lifetime.parallel"),
        ({"lifetime.episodes": 1e9}, "lifetime.episodes"),
        ({"meta.unroll": 10_000}, "meta.unroll"),
        ({"lifetime.parallel": 16_000, "lifetime.width": 2000, "meta.unroll": 99}, "GB"),
        (MLP | {"lifetime.parallel": 16_000, "network.hidden": [3000, 3000]}, "GB"),
        ({"lifetime.learner": "q_learning"}, "load_from"),
        ({"lifetime.agent": "cnn"}, "needs an image"),
        ({"intrinsic.kind": "count", "intrinsic.memory": False}, "intrinsic.memory"),
        ({"terms.x.source": f"{HERE}:Hoarding"}, "into the next"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(tmp_path, keys, message):
    with pytest.raises(lirpg.UsageError, match=message):
        lirpg.train(tiny(keys, run_dir=tmp_path / "a"))
    assert not (tmp_path / "a").exists()


def test_a_mistyped_info_key_stops_the_run(tmp_path):
    with pytest.raises(lirpg.RunError, match="Did you mean is_success"):
        lirpg.train(tiny({"terms.is_sucess": {}}, run_dir=tmp_path / "a"))


def test_keys_that_go_unread_are_named_and_name_no_group(tmp_path, capsys):
    config = tools.tiny({"lifetime.parallel": 3}, run_dir=tmp_path / "a", total_steps=16)
    lirpg.train(config)
    assert "no use for lifetime.parallel" in capsys.readouterr().err
    old = json.loads(config.model_dump_json(exclude={"lifetime": True, "intrinsic": {"memory"}}))
    assert group_name(old) == group_name(config.model_dump())
    assert group_name(tiny().model_dump()) != group_name(tiny({"lifetime.width": 7}).model_dump())


def test_seeds_trained_together_are_as_they_would_be_alone(tmp_path):
    configs = [tiny(seed=seed, run_dir=tmp_path / str(seed), total_steps=100) for seed in (0, 1)]
    together = lirpg.train_together(configs)
    alone = lirpg.train(tiny(seed=1, run_dir=tmp_path / "alone", total_steps=100))
    tools.assert_same_run(together[1].path, alone.path)
