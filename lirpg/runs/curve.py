"""The learning curve that a finished run leaves in its folder."""

import numpy as np

from lirpg.config import Config
from lirpg.runs.folder import RunFolder, replacing
from lirpg.runs.series import read_episodes

_MOST_DOTS = 5000


def draw(folder: RunFolder, config: Config, episodes: int) -> None:
    from matplotlib.figure import Figure  # not pyplot, which would choose a backend for the user

    figure = Figure(figsize=(6.4, 3.8))
    figure.subplots_adjust(0.14, 0.13, 0.95, 0.92)  # an automatic layout would draw it all twice
    axes = figure.subplots()
    if episodes:
        steps, returns = read_episodes(folder.path)
        sums, ends = np.cumsum([0, *returns]), np.arange(1, len(returns) + 1)
        starts = np.maximum(ends - 100, 0)
        means = (sums[ends] - sums[starts]) / (ends - starts)
        shown = slice(None, None, -(len(steps) // _MOST_DOTS + 1))
        axes.plot(steps[shown], returns[shown], ".", ms=2, color="#9ecae1", label="an episode")
        axes.plot(steps[shown], means[shown], color="#08519c", label="mean of the last 100")
        axes.legend(loc="upper left", frameon=False, markerscale=3)
    title = f"{config.env.id}: {config.algo}, intrinsic {config.intrinsic.kind}, seed {config.seed}"
    axes.set_title(title, parse_math=False, fontsize=11)
    axes.set(xlabel="environment steps", ylabel="extrinsic return")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    with replacing(folder.curve) as file:
        figure.savefig(file, format="png", dpi=110, pil_kwargs={"compress_level": 3})
