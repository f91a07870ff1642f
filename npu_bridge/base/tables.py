"""Renders tables as text or HTML, and wraps HTML in a page. Both escape users' text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: auto; padding: 1rem; }
h2 { border-top: 1px solid #8886; margin: 2rem 0 0; padding-top: 1rem; overflow-wrap: anywhere; }
h3 { margin: 1.5rem 0 .5rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; }
th, td { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #8884; }
th, td:not(:last-child), .number { white-space: nowrap; }
td:last-child:not(.number) { overflow-wrap: anywhere; min-width: 12rem; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
"""


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[Sequence[str]]
    number_columns: range

    def as_text(self) -> Iterator[str]:
        yield self.title
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                cell.rjust(width) if index in self.number_columns else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            yield printable("  " + "  ".join(cells).rstrip())

    def as_html(self) -> Iterator[str]:
        def row(tag: str, cells: Sequence[str]) -> Iterator[str]:
            for index, cell in enumerate(cells):
                kind = ' class="number"' if index in self.number_columns else ""
                yield f"<{tag}{kind}>{escape(cell)}</{tag}>"

        yield f'<h3>{escape(self.title)}</h3><div class="scroll"><table>'
        yield f"<tr>{''.join(row('th', self.header))}</tr>"
        yield from (f"<tr>{''.join(row('td', cells))}</tr>" for cells in self.rows)
        yield "</table></div>"


def printable(text: str) -> str:
    """Escape the characters that a terminal would take as commands."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def html_page(title: str, style: str, body: str) -> str:
    """Return a self-contained page, with no script and nothing to fetch."""
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>{_STYLE}{style}</style>
<h1>{escape(title)}</h1>
{body}</html>
"""
