"""One table as CSV, Markdown, LaTeX or HTML. In each, whatever a cell holds stays text."""

import csv
import html
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from lirpg.errors import printable

Cell = str | int | float | None

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: Sequence[int] = ()  # the columns to align on the right

    def csv(self) -> str:
        out = io.StringIO()
        rows = [self.header, *self.rows]
        csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
        return out.getvalue()

    def markdown(self) -> str:
        head, *body = ([_markdown_cell(cell) for cell in row] for row in self._text())
        rule = ["---:" if column in self.numeric else "---" for column in range(len(head))]
        return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *body])

    def latex(self) -> str:
        head, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in self._text())
        columns = "".join("r" if i in self.numeric else "l" for i in range(len(self.header)))
        lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}"]
        lines += [r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
        return "\n".join(lines)

    def html(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            starts = [f'{tag} class="n"' if i in self.numeric else tag for i in range(len(row))]
            cells = zip(starts, map(html.escape, row), strict=True)
            return f"<tr>{''.join(f'<{start}>{cell}</{tag}>' for start, cell in cells)}</tr>\n"

        head, *body = self._text()
        rows = line("th", head) + "".join(line("td", row) for row in body)
        return f'<div class="wide"><table>\n{rows}</table></div>'

    def _text(self) -> list[list[str]]:
        rows = [self.header, *self.rows]
        return [[printable("" if cell is None else cell) for cell in row] for row in rows]


def _csv_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.10g}"
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    # A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _markdown_cell(text: str) -> str:
    # Brackets make a link only when ( follows, and intervals are easier to read left alone.
    return re.sub(r"[\\`*_|~$]|(?<=\])\(", r"\\\g<0>", html.escape(text, quote=False))


def _latex_cell(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in text)
    # Two hyphens would join into a dash, and one before a number is a minus sign.
    return re.sub(r"(?<![^\s}])-(?=[0-9])", "$-$", re.sub(r"-(?=-)", "-{}", escaped))
