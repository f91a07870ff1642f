"""The page of ``npu-bridge compare --html``, which plots the error along the graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape

from npu_bridge.base.tables import html_page
from npu_bridge.compare.accuracy.blame import percent
from npu_bridge.compare.accuracy.mixlist import AdviceTarget
from npu_bridge.compare.report import (
    ADVICE_HEADING,
    ComparisonReport,
    Measured,
    SessionReport,
    table,
)
from npu_bridge.graph.traced_op import BACKWARD, FORWARD, PHASES, UPDATE

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 1100, 340, 64, 24
#: The powers of ten at the ends of the axis. What lies beyond is drawn there.
_LOWEST, _HIGHEST = -6, 1
#: Beyond so many ops, each dot and row is the worst of its neighbours.
_MAX_OPS = 3000
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = {FORWARD: "#56b4e9", BACKWARD: "#009e73", UPDATE: "#cc79a7", "culprit": "#d55e00"}
_STYLE = """
p, li { overflow-wrap: anywhere; }
li { margin-bottom: .6rem; }
svg { width: 100%; min-width: 44rem; font-size: 13px; }
svg text { fill: CanvasText; }
svg line { stroke: #8884; }
svg .limit { stroke: CanvasText; stroke-dasharray: 5 4; }
circle:hover { stroke: CanvasText; stroke-width: 3; }
.legend span { margin-right: 1rem; white-space: nowrap; }
summary { cursor: pointer; margin-top: 1rem; }
""" + "".join(f".{name} {{ color: {c}; fill: {c}; }}\n" for name, c in _COLOURS.items())


def page(report: ComparisonReport) -> str:
    lines = [
        f"<p>{escape(text)}</p>" for text in (report.summary(), *report.notes, *report.outcome())
    ]
    if advice := report.advice():
        items = "".join(f"<li>{escape(text)}</li>" for text in advice)
        lines.append(f"<p>{escape(ADVICE_HEADING)}</p><ol>{items}</ol>")
    lines += (line for session in report.sessions for line in _section(session, report.target))
    return html_page(f"Where {report.other.absolute().name} differs", _STYLE, "\n".join(lines))


def _section(session: SessionReport, target: AdviceTarget) -> Iterator[str]:
    yield f"<h2>{escape(session.name)}</h2>"
    if session.culprits:
        yield "<h3>Culprits</h3><ol>"
        for verdict in session.culprits.values():
            texts = (
                verdict.heading(),
                verdict.culprit.evidence(),
                verdict.culprit.remedy(target),
            )
            yield "<li><b>{}</b><br>{}<br>Remedy: {}</li>".format(*map(escape, texts))
        yield "</ol>"
    legend = (f'<span><b class="{name}">&#9679;</b> {name}</span>' for name in _COLOURS)
    yield "<h3>The error of each op, from the input on</h3>"
    yield f'<p class="legend">{" ".join(legend)} Point at a dot for its op.</p>'
    ops = _thinned(session)
    yield from _plot(session, ops)
    yield f"<details><summary>The figures of {len(ops):,} of {len(session.ops):,} ops</summary>"
    yield from table("Each op at its worst step", ops).as_html()
    yield "</details>"


def _thinned(session: SessionReport) -> list[Measured]:
    # A stable sort: a script may build a layer's update before the next layer's gradient.
    ops = sorted(session.ops.values(), key=lambda op: _rank(op.node.phase))
    size = math.ceil(len(ops) / _MAX_OPS) or 1
    kept: list[Measured] = []
    for group in (ops[start : start + size] for start in range(0, len(ops), size)):
        worst = max(group, key=lambda op: op.difference.error)
        kept += (op for op in group if op is worst or op.node.op in session.culprits)
    return kept


def _rank(phase: str) -> int:
    return PHASES.index(phase) if phase in PHASES else 0


def _plot(session: SessionReport, ops: list[Measured]) -> Iterator[str]:
    label = "The error of each op in the order of the data flow"
    yield '<div class="scroll">'
    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">'
    for power in range(_LOWEST, _HIGHEST + 1):
        sign = {_LOWEST: "&le;", _HIGHEST: "&ge;"}.get(power, "")
        yield _rule(10.0**power)
        yield _text(_LEFT - 8, _height(10.0**power) + 4, f"{sign}1e{power}", "end")
    yield _rule(session.limit, "limit")
    yield _text(
        _LEFT + 4, _height(session.limit) - 5, f"wrong from {percent(session.limit)}", "start"
    )

    numbers = {name: number for number, name in enumerate(session.culprits, 1)}
    on_top = sorted(enumerate(ops), key=lambda pair: pair[1].node.op in numbers)
    for position, (node, step, seen) in on_top:
        x = _LEFT + (_WIDTH - _LEFT - _MARGIN) * (position + 0.5) / len(ops)
        y, number = _height(seen.error), numbers.get(node.op)
        tip = escape(f"{node.op} ({node.type}): off by {percent(seen.error)} at step {step}")
        kind, radius = ("culprit", 7) if number else (PHASES[_rank(node.phase)], 3)
        yield f'<circle class="{kind}" cx="{x:.1f}" cy="{y:.1f}" r="{radius}">'
        yield f"<title>{tip}</title></circle>"
        if number:
            yield _text(x, y - 11, str(number), "middle")
    yield "</svg></div>"


def _height(error: float) -> float:
    power = min(max(math.log10(error or 10.0**_LOWEST), _LOWEST), _HIGHEST)
    return _MARGIN + (_HEIGHT - 2 * _MARGIN) * (_HIGHEST - power) / (_HIGHEST - _LOWEST)


def _rule(error: float, kind: str = "grid") -> str:
    y = f"{_height(error):.1f}"
    return f'<line class="{kind}" x1="{_LEFT}" x2="{_WIDTH - _MARGIN}" y1="{y}" y2="{y}"/>'


def _text(x: float, y: float, markup: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{markup}</text>'
