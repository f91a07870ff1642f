import json
import textwrap
from pathlib import Path

import pytest

from npu_bridge import cli


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """Gives the ported files and the listed items. A second run must change nothing."""
    monkeypatch.chdir(tmp_path)

    def convert(files):
        for name, text in files.items():
            Path("source", name).parent.mkdir(parents=True, exist_ok=True)
            content = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            Path("source", name).write_bytes(content)
        assert cli.main(["convert", "source", "-o", "ported", "--json"]) == 0
        items = json.loads(capsys.readouterr().out)["items"]
        assert cli.main(["convert", "ported", "--diff", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["diff"] == ""
        return {name: Path("ported", name).read_bytes() for name in files}, items

    return convert
