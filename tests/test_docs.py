"""The manual's links lead somewhere, and its tutorial runs."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from npu_bridge import cli

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    tokens = parse(page)
    titles = (tokens[i + 1].content for i, x in enumerate(tokens) if x.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def local_links(page):
    """Each link without a scheme, with the file and the anchor that it leads to."""
    for token in parse(page):
        for child in token.children or ():
            if child.type == "link_open" and not (url := urlsplit(child.attrs["href"])).scheme:
                yield url.geturl(), page.parent / (url.path or page.name), url.fragment


def broken_links(page):
    return [
        link
        for link, target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def code_blocks(page, language):
    return [x.content for x in parse(page) if x.type == "fence" and x.info == language]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `.om` file\n\n```sh\n# comment\n```\n\n"
        "[a](#the-om-file) [b](page.md#comment) [c](gone.md) [d](https://example.com/x)\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.md"]


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in local_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_the_pages_that_the_package_names_exist():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("npu_bridge/**/*.py"))
    named = {name for source in sources for name in re.findall(r"docs/\w+\.md", source)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_tutorial_runs_as_written(run_python, tmp_path, monkeypatch, capsys):
    page = ROOT / "docs/tutorial.md"
    output = run_python("\n".join(code_blocks(page, "python"))).stdout
    printed = dict(line.split(": ") for line in output.splitlines())
    assert float(printed["accuracy"]) > 0.95
    assert len(json.loads(printed["predicted"])) == 8
    assert printed["served"] == printed["predicted"]

    monkeypatch.chdir(tmp_path)
    (command,) = (block for block in code_blocks(page, "sh") if block.startswith("npu-bridge"))
    assert cli.main(command.split()[1:]) == 0
    assert "trained for 500 steps" in capsys.readouterr().out
    assert (tmp_path / "prof/profile.html").exists()
