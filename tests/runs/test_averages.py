import numpy as np
import pytest

from lirpg.runs.averages import Averages


def test_running_sums_equal_numpy_on_all_the_steps():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(6, 10))
    reward, averages = np.tanh(2 * hidden + rng.normal(size=(6, 10))), Averages()
    for step, pair in enumerate(zip(reward, hidden, strict=True)):
        averages.add_rewards(*pair)
        averages.add({"loss": step})
    assert averages.take(bounded=True) == pytest.approx(
        {
            "loss": 2.5,
            "reward/mean": reward.mean(),
            "reward/std": reward.std(),
            "reward/saturation": (abs(reward) > 0.95).mean(),
            "reward/hidden_correlation": np.corrcoef(reward.flat, hidden.flat)[0, 1],
        }
    )
    averages.add_rewards(reward[0], np.full(10, 0.1))
    assert set(averages.take(bounded=False)) == {"reward/mean", "reward/std"}
