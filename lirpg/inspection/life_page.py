"""One life as a page: its returns and, on a grid, its maps as a figure and an animation."""

import io
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from lirpg.agent import Agent
from lirpg.inspection.life import Story, typical_life
from lirpg.reports import page
from lirpg.reports.drawing import COLOURS, Look, Plot, plot_files, styled
from lirpg.reports.output import INDEX
from lirpg.reports.records import thin
from lirpg.reports.tables import Table

_MOST_FRAMES = 40
_SECTIONS = {
    "life": ("Along a life", "What the agent earned in each episode, and what it was taught by."),
    "maps": (
        "On the grid",
        "Above, the reward for entering each cell, given what the reward remembered as the "
        "episode began. Below, the agent's visits in that episode. + and − mark what the "
        "environment pays for, and S is the start.",
    ),
}


def life_files(agent: Agent, basis: str, look: Look) -> tuple[dict[str, str | bytes], list[str]]:
    """The files by name, and what they show in a line."""
    story = typical_life(agent._state)
    numbers = zip(*(x.tolist() for x in story[:3]), strict=True)  # type: ignore[union-attr]
    rows = [[episode, *row] for episode, row in enumerate(numbers, 1)]
    table = Table(["episode", "return", "length", "mean_reward"], rows)
    plots = {"life": Plot(partial(_returns, story, look), table)}
    if story.grid:
        shown = _chosen(story, 8)
        rows = [
            [e + 1, y, x, *(float(maps[e, y, x]) for maps in story[4:])]  # type: ignore[index]
            for e in shown
            for y, x in np.argwhere(np.isfinite(story.offers[e])).tolist()
        ]
        table = Table(["episode", "row", "column", "visits", "reward", "extrinsic"], rows)
        plots["maps"] = Plot(partial(_maps, story, shown, look), table)
    files: dict[str, Any] = plot_files(plots)
    finding = (
        f"The median of a few new lives earned {story.returns.mean():.3f} an episode: "
        f"{story.returns[0]:.3f} in its first, and {story.returns[-1]:.3f} in its last."
    )
    parts = [page.element("p", f"{basis} {finding}")]
    for name in plots:
        heading, caption = _SECTIONS[name]
        parts.append(page.section(heading, caption, page.image(files[f"{name}.png"], heading)))
    if story.grid:
        files["life.gif"] = _animation(story)
        parts.append(page.animation(files["life.gif"], "The same maps, episode by episode"))
    title = look.title or f"One life on {agent.config.env.id}"
    return files | {INDEX: page.page("inspect", title, parts)}, [finding]


def _chosen(story: Story, most: int) -> list[int]:
    """More of the early episodes, in which most changes."""
    even = thin(count := len(story.returns), most)
    return np.maximum(even**2 // max(1, count - 1), np.arange(len(even))).tolist()


def _returns(story: Story, look: Look) -> Figure:
    figure, episodes = look.figure(6, 3.2), np.arange(1, len(story.returns) + 1)
    above, below = figure.subplots(2, sharex=True)
    above.plot(episodes, story.returns, ".-", color=COLOURS[0])
    below.plot(episodes, story.rewards, ".-", color=COLOURS[1])
    above.set(ylabel="Extrinsic return")
    below.set(ylabel="Reward per step", xlabel="Episode")
    below.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _draw(story: Story, episode: int, above: Axes, below: Axes) -> list[Any]:
    assert story.grid
    size, offers = np.nanmax(abs(story.offers)) or 1, story.offers[episode]
    visits = np.where(np.isnan(offers), np.nan, story.visits[episode])
    images = []
    for axes, values, colours, limits in (
        (above, offers, "RdBu_r", (-size, size)),
        (below, visits, "Greens", (0, 3)),
    ):
        shades = colormaps[colours].with_extremes(bad="#555555")
        images.append(axes.imshow(values, shades, clim=limits))
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
        for (y, x), paid in np.ndenumerate(story.paying[episode]):
            mark = "+" if paid > 0 else "−" if paid < 0 else "S" * (story.grid.map[y][x] == "S")
            low, high = limits
            dark = values[y, x] > 0.65 * high or values[y, x] < 0.65 * low
            if mark:
                axes.text(x, y, mark, ha="center", va="center", color="white" if dark else "black")
    return images


def _maps(story: Story, shown: list[int], look: Look) -> Figure:
    figure = look.figure(1.2 + 1.05 * len(shown), 2.6)
    rows = figure.subplots(2, len(shown), squeeze=False)
    for episode, (above, below) in zip(shown, rows.T, strict=True):
        images = _draw(story, episode, above, below)
        above.set_title(f"Episode {episode + 1}")
    figure.colorbar(images[0], ax=rows[0], label="Reward", aspect=10, pad=0.01)
    figure.colorbar(images[1], ax=rows[1], label="Visits", aspect=10, pad=0.01, extend="max")
    return figure


def _animation(story: Story) -> bytes:
    frames, result = [], io.BytesIO()
    with styled():
        figure = Figure(figsize=(4.4, 2.5))
        figure.set_layout_engine("none")
        left, right = (figure.add_axes((x, 0.03, 0.45, 0.78)) for x in (0.03, 0.52))
        for episode in _chosen(story, _MOST_FRAMES):
            left.clear()
            right.clear()
            _draw(story, episode, left, right)
            left.set_title("Reward")
            right.set_title("Visits")
            figure.suptitle(f"Episode {episode + 1}: return {story.returns[episode]:.2f}")
            figure.savefig(frame := io.BytesIO(), format="png", dpi=100)
            frames.append(Image.open(frame).convert("RGB"))
    frames[0].save(result, "gif", save_all=True, append_images=frames[1:], duration=500, loop=0)
    return result.getvalue()
