"""Writes the tables at the end of docs/options.md: python -m tests.options.docs_table"""

from pathlib import Path

from npu_bridge.options.declaration import OptionStatus
from npu_bridge.options.groups import OptionGroup
from npu_bridge.options.table import KEYWORDS, OPTIONS

PAGE = Path(__file__).parents[2] / "docs" / "options.md"
MARKER = "<!-- Generated from here on: python -m tests.options.docs_table -->\n"


def refreshed(page):
    sections = [
        f"\n## {status.value[0].upper()}{status.value[1:]}\n\n"
        "| Key and field | Argument of | Default | Values | Meaning |\n|---|---|---|---|---|\n"
        + "".join(_row(name, spec) for name, spec in OPTIONS.items() if spec.status is status)
        for status in OptionStatus
    ]
    return page[: page.index(MARKER)] + MARKER + "".join(sections)


def _row(name, spec):
    meaning = spec.meaning
    if spec.only_with:
        meaning += ", with " + " or ".join(f"`{switch}`" for switch in spec.only_with)
    default = "" if spec.default is None else f"`{spec.default!r}`"
    values = spec.rule.description.removeprefix("one of ").replace("'", "`")
    cells = [f"`{name}` .{spec.rule.field}", _owner(name), default, values, meaning]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def _owner(name):
    for group in OptionGroup.__subclasses__():
        for argument, key in group.option_names().items():
            if key == name:
                return group.__name__ + ("" if argument == name else f" as `{argument}`")
    return "NPURunConfig" if name in KEYWORDS else ""


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
