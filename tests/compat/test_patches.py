import sys

import npu_bridge.estimator
from npu_bridge.compat import patches
from tests.compat.docs_table import PAGE, refreshed


def test_the_manual_lists_every_patch():
    assert PAGE.read_text() == refreshed(PAGE.read_text())


def test_a_patch_is_made_once(monkeypatch):
    monkeypatch.setattr(patches, "REGISTRY", [])
    calls = []
    install = patches.patch(patches.When.ASKED, "a", "b")(lambda: calls.append(1))
    install(), install()
    assert (calls, len(patches.REGISTRY)) == ([1], 1)


def test_there_is_one_import_hook():
    ours = [f for f in sys.meta_path if type(f).__module__.startswith(npu_bridge.__name__)]
    assert len(ours) == 1
