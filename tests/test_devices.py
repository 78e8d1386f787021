"""What can be known of a run on a GPU without having one."""

from collections import Counter
from contextlib import closing

import pytest
from torch.overrides import TorchFunctionMode

from lirpg.engine.building import open_envs, rehearse
from lirpg.engine.iteration import iteration
from lirpg.training.preparing import prepare, state_for
from lirpg.trees import leaves, mapped
from tests.tools import DDPG, LIRPG, tiny

WEIGHTS = {"env.id": "lirpg/AdvisedCartPole-v0", "terms.good.learn": True}
CASES = {
    "ppo": {"env.id": "lirpg/Pendulum-v1"},
    "weights": WEIGHTS | {"meta.estimator": "implicit", "meta.learn": "gamma"},
    "memory": WEIGHTS | LIRPG | {"network.memory": "lstm", "algo": "a2c"},
    "td3": DDPG | LIRPG | {"algo": "td3"},
}


@pytest.mark.parametrize("name", CASES)
def test_every_program_stays_on_the_device_of_its_arguments(name):
    """The `meta` device has no values to read, and refuses to meet a tensor of the CPU's."""
    state = state_for(tiny(CASES[name]))
    with closing(open_envs(state)) as collector:
        programs = rehearse(state) + collector.envs.examples(state.learner)
    for model in state.models.values():
        model.networks[0].module.to("meta")
        model.networks[0].layout.weights = list(model.networks[0].module.parameters())
    for program, arguments in programs:
        results = leaves(program(*mapped(lambda x: x.to("meta"), arguments)))
        assert results and all(result.is_meta for result in results), program.name


class Reads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        if name in ("cpu", "item", "tolist", "__bool__", "__float__", "__int__", "nonzero"):
            self.counts[name] += 1
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(("name", "most"), [("ppo", 4), ("weights", 8)])
def test_reads_back_to_the_host_do_not_grow_with_steps_or_members(name, most):
    def reads(members, settings):
        configs = [tiny(CASES[name], settings, seed=seed) for seed in range(members)]
        state, _ = prepare(configs, dict.fromkeys(range(members)))
        with closing(open_envs(state)), Reads() as watcher:
            for member in range(members):
                state.start(member)
            watcher.counts.clear()
            iteration(state)
        return watcher.counts

    small = reads(1, {})
    assert small == reads(3, {"ppo.rollout_steps": 16, "ppo.epochs": 3})
    assert 0 < small.total() <= most, small
