import shlex

import pytest

from npu_bridge import cli
from tests.acl.conftest import device, fresh_process, stream
from tests.stored_models import freeze, mlp

__all__ = ["device", "fresh_process", "stream"]


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    """Run a command line in `tmp_path`. Gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def tool(line):
        capsys.readouterr()
        status = cli.main(shlex.split(line))
        return status, "".join(capsys.readouterr())

    return tool


@pytest.fixture
def atc(tool, tmp_path):
    """Convert what `build` makes to ``m.om``. With `refusal`, require that message instead."""

    def atc(flags="", build=mlp, refusal=None):
        freeze(tmp_path / "m.pb", build)
        status, text = tool(
            f"atc --model=m.pb --framework=3 --output m --soc_version=Ascend310 {flags}"
        )
        assert (status, (refusal or "success") in text) == (int(bool(refusal)), True), text
        assert (tmp_path / "m.om").exists() != bool(refusal)
        return text

    return atc
