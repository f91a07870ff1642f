import json
import sys

import pytest

from npu_bridge.compat import installed


def test_a_record_tells_a_library_from_a_script_beside_it(tmp_path):
    (tmp_path / "lib-1.dist-info").mkdir()
    (tmp_path / "lib-1.dist-info/RECORD").write_text("lib/part.py,,\n")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/part.py").touch()
    assert installed.is_installed(str(tmp_path / "lib/part.py"))
    assert not installed.is_installed(str(tmp_path / "train.py"))
    assert installed.is_installed(str(tmp_path / "old-1.egg/old.py"))


@pytest.mark.parametrize(("main", "expected"), [("train.py", True), ("my lib/train.py", False)])
def test_an_editable_project_is_a_library_unless_it_holds_the_script(
    tmp_path, monkeypatch, request, main, expected
):
    note = {"url": (tmp_path / "my lib").as_uri(), "dir_info": {"editable": True}}
    (tmp_path / "site/lib-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/lib-1.dist-info/direct_url.json").write_text(json.dumps(note))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / main), raising=False)
    installed._editable_libraries.cache_clear()
    request.addfinalizer(installed._editable_libraries.cache_clear)
    assert installed.is_installed(str(tmp_path / "my lib/part.py")) is expected
