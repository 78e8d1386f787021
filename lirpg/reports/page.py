"""One web page that needs no other file, no script and no network."""

import base64
import html
from collections.abc import Iterable, Iterator, Mapping

from lirpg.errors import printable
from lirpg.reports.tables import Table

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2327; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2.2rem 0 .3rem; font-size: 1.25rem }
p { margin: .3rem 0 .8rem; color: #444b50 }
img { display: block; max-width: 100%; margin: 1rem 0 }
.wide { overflow-x: auto; overflow-wrap: normal }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem .7rem; border-bottom: 1px solid #dde1e4 }
th { border-bottom-color: #1d2327 }
.n { text-align: right }
td.n, td:first-child { white-space: nowrap }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0 }
.warnings { background: #fff6e0; border-left: 4px solid #e69f00; padding: .2rem 1rem }
.warnings ul { max-height: 16rem; overflow-y: auto; margin: 0 0 .6rem; font-size: .9rem }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def signature(command: str) -> str:
    """The line by which a command knows a page of its own."""
    return f'<meta name="generator" content="lirpg {command}">'


def page(command: str, title: str, parts: Iterable[str]) -> str:
    """`parts` are HTML, as made by the functions below and by `Table.html`."""
    head = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        signature(command),
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<link rel="icon" href="data:,">',
        element("title", title),
        f"<style>{_STYLE}</style>",
        element("h1", title),
    ]
    return "\n".join([*head, *parts, "</html>\n"])


def element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(printable(text))}</{tag}>"


def section(heading: str, caption: str, *parts: str) -> str:
    return "\n".join([element("h2", heading), element("p", caption), *parts])


def sections(
    texts: Mapping[str, tuple[str, str]], drawn: Mapping[str, bytes], **tables: Table
) -> Iterator[str]:
    """For each name that has a figure or a table to show, those under its heading and caption."""
    for name, (heading, caption) in texts.items():
        parts = [image(drawn[f"{name}.png"], heading)] if f"{name}.png" in drawn else []
        parts += [tables[name].html()] if name in tables and tables[name].rows else []
        if parts:
            yield section(heading, caption, *parts)


def image(png: bytes, description: str) -> str:
    width = int.from_bytes(png[16:20]) * 2 // 3  # from the PNG's header; shrunk to look sharp
    data = base64.b64encode(png).decode()
    return (
        f'<img alt="{html.escape(description)}" width="{width}" src="data:image/png;base64,{data}">'
    )


def animation(gif: bytes, description: str) -> str:
    data = base64.b64encode(gif).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/gif;base64,{data}">'


def folded(summary: str, content: str) -> str:
    return f"<details>{element('summary', summary)}{content}</details>"


def warning_box(warnings: list[str]) -> str:
    if not warnings:
        return ""
    items = "\n".join(element("li", warning) for warning in warnings)
    summary = element("summary", f"Warnings ({len(warnings):,})")
    return f'<details class="warnings" open>{summary}<ul>\n{items}\n</ul></details>'
