"""The look that all figures share, and saving them."""

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, MaxNLocator

from lirpg.errors import UsageError, printable
from lirpg.reports.tables import Table

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
FORMATS = ("png", "pdf")
_OVERHANG = 0.08  # inches, by which a panel's title may be longer than the panel

_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "pdf.fonttype": 42,  # conferences refuse the default, Type 3
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Look:
    """What a user may set of every figure. Sizes are in inches."""

    width: float | None = None
    height: float | None = None
    title: str | None = None

    def figure(self, width: float, height: float) -> Figure:
        """An empty figure, of this size where the user has set none."""
        width = self.width or width
        title = label(self.title or "", int(width * 11))
        figure = Figure(figsize=(width, self.height or height + 0.2 * len(title.splitlines())))
        if title:
            figure.suptitle(title)
        return figure


class Plot(NamedTuple):
    draw: Callable[[], Figure]
    data: Table  # the numbers that it shows


def plot_files(plots: Mapping[str, Plot]) -> dict[str, bytes]:
    data = {f"{name}.csv": plot.data.csv().encode() for name, plot in plots.items()}
    return render({name: plot.draw for name, plot in plots.items()}) | data


def styled() -> AbstractContextManager[None]:
    return style.context(["default", _STYLE])


def render(drawers: Mapping[str, Callable[[], Figure]]) -> dict[str, bytes]:
    """Each figure in each format, by file name, whatever the user's matplotlibrc says."""
    files = {}
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("error", "constrained_layout not applied")
        for name, draw in drawers.items():
            figure = draw()
            try:
                _fix_layout(figure)
            except UserWarning:
                size = "{:g} × {:g}".format(*figure.get_size_inches())
                raise UsageError(
                    f"the figure {name} does not fit in {size} inches. Set a larger --size."
                ) from None
            for extension in FORMATS:
                buffer = io.BytesIO()
                undated = {"CreationDate": None} if extension == "pdf" else None
                figure.savefig(buffer, format=extension, metadata=undated)
                files[f"{name}.{extension}"] = buffer.getvalue()
    return files


def _fix_layout(figure: Figure) -> None:
    """While a figure has a layout engine, each save lays it out again and draws it twice."""
    ConstrainedLayoutEngine().execute(figure)
    with style.context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    for axes in figure.axes:
        # The layout leaves no room along a title or a label, so a long one would meet the next.
        for text, side in ((axes.title, "width"), (axes.yaxis.label, "height")):
            room = getattr(axes.bbox, side) + _OVERHANG * figure.dpi
            if (needed := getattr(text.get_window_extent(), side)) > room:
                text.set_fontsize(text.get_fontproperties().get_size() * room / needed)


def label(text: str, width: int) -> str:
    """A user's text on at most four lines."""
    words = printable(text).split()
    longest = max(map(len, words), default=0)
    # A line may grow by a third to keep a word whole.
    width = longest if width < longest <= width * 4 // 3 else width
    lines = textwrap.wrap(" ".join(words), width, break_on_hyphens=False)
    return "\n".join(lines if len(lines) <= 4 else [*lines[:2], "…", lines[-1]])


def steps_axis(axes: Axes, intervals: int = 5) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(intervals, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(left=0)
