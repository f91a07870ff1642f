"""The page of ``npu-bridge profile --html``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from npu_bridge.base import profile_files
from npu_bridge.base.tables import html_page
from npu_bridge.cli.profile.tables import (
    activity,
    after_warm_up,
    headline,
    label,
    milliseconds,
    tables,
)

#: A timeline shows the longest ops of its step. ``trace.json`` has the rest.
_MAX_BARS = 2000
_MAX_LANES = 32
#: A narrower bar, in per cent of the step, has no room for a name.
_NAMED_WIDTH = 3
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = {
    profile_files.DATA_WAIT: "#e69f00",
    profile_files.FORWARD: "#56b4e9",
    profile_files.BACKWARD: "#009e73",
    profile_files.UPDATE: "#cc79a7",
    profile_files.COLLECTIVES: "#f0e442",
    profile_files.OTHER: "#bbbbbb",
}
_STYLE = """
.legend span { margin-right: 1rem; white-space: nowrap; }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .3em; }
.lane { position: relative; height: 24px; margin-bottom: 2px; background: #8882; }
.lane div { position: absolute; height: 100%; min-width: 1px; overflow: hidden; color: #000;
  font-size: 11px; line-height: 24px; text-indent: 3px; white-space: nowrap; }
.lane div:not(:empty) { box-shadow: inset -1px 0 Canvas; }
.lane div:hover, .steps > div:hover { outline: 2px solid CanvasText; z-index: 1; }
.axis { display: flex; justify-content: space-between; font-size: 12px; }
.steps { display: flex; gap: 1px; height: 120px; border-bottom: 1px solid #888; }
.steps > div { flex: 1; display: flex; flex-direction: column-reverse; }
""" + "".join(f".{phase} {{ background: {colour}; }}\n" for phase, colour in _COLOURS.items())


def page(sections: Sequence[str]) -> str:
    legend = " ".join(f'<span><i class="{phase}"></i>{label(phase)}</span>' for phase in _COLOURS)
    intro = f"<p>{escape(profile_files.CLOCK_NOTE)} Point at a bar for its name and time.</p>"
    body = f'{intro}\n<p class="legend">{legend}</p>\n{"".join(sections)}'
    return html_page("Profile of an emulated NPU", _STYLE, body)


def section(
    title: str, summary: profile_files.Profile, slices: Sequence[profile_files.Slice], top: int
) -> str:
    later = after_warm_up(summary.steps)
    lines = [
        f"<h2>{escape(title)}</h2>",
        f"<p>{headline(summary)} {activity(summary)}</p>",
        *_timeline(slices, {step.step for step in later}),
        *_step_chart(later),
        *(line for table in tables(summary, top) for line in table.as_html()),
    ]
    return "\n".join(lines) + "\n"


def _timeline(slices: Sequence[profile_files.Slice], later: set[int]) -> Iterator[str]:
    steps = [bar for bar in slices if bar.lane == 0 and bar.duration_us]
    if not steps:
        return
    steps = [bar for bar in steps if bar.step in later] or steps[1:] or steps
    step = sorted(steps, key=lambda bar: bar.duration_us)[(len(steps) - 1) // 2]
    bars = [bar for bar in slices if bar.step == step.step and bar.lane]
    shown = [bar for bar in bars if bar.lane <= _MAX_LANES]
    shown = sorted(shown, key=lambda bar: -bar.duration_us)[:_MAX_BARS]
    yield f"<h3>Timeline of step {step.step}, the median</h3>"
    for lane in sorted({bar.lane for bar in shown}):
        yield '<div class="lane">'
        yield from (_bar(bar, step) for bar in shown if bar.lane == lane)
        yield "</div>"
    yield _axis([f"{milliseconds(step.duration_us * quarter / 4)} ms" for quarter in range(5)])
    if len(shown) < len(bars):
        trace = profile_files.TRACE_FILE
        yield f"<p>{len(shown):,} of its {len(bars):,} kernels. {trace} has all.</p>"


def _bar(bar: profile_files.Slice, step: profile_files.Slice) -> str:
    left = 100 * (bar.start_us - step.start_us) / step.duration_us
    width = 100 * bar.duration_us / step.duration_us
    colour = bar.phase if bar.phase in _COLOURS else profile_files.OTHER
    tip = escape(f"{bar.name} ({bar.type}, {label(bar.phase)}): {milliseconds(bar.duration_us)} ms")
    text = escape(bar.name) if width >= _NAMED_WIDTH else ""
    place = f"left:{left:.3f}%;width:{width:.3f}%"
    return f'<div class="{colour}" style="{place}" title="{tip}">{text}</div>'


def _step_chart(steps: Sequence[profile_files.StepTime]) -> Iterator[str]:
    longest = max((step.total_us for step in steps), default=0)
    if len(steps) < 2 or not longest:
        return
    yield f"<h3>Steps, the longest of {milliseconds(longest)} ms</h3>"
    yield '<div class="steps">'
    for step in steps:
        yield f'<div title="Step {step.step}: {milliseconds(step.total_us)} ms">'
        for part, time in step.parts().items():
            yield f'<div class="{part}" style="height:{100 * time / longest:.2f}%"></div>'
        yield "</div>"
    yield "</div>"
    yield _axis([f"Step {steps[0].step}", f"Step {steps[-1].step}"])


def _axis(marks: Sequence[str]) -> str:
    return '<div class="axis">' + "".join(f"<span>{mark}</span>" for mark in marks) + "</div>"
