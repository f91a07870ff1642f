import gc

import pytest

from npu_bridge.base.garbage import collection_paused


def test_the_collector_is_left_as_it_was_found():
    with pytest.raises(KeyError), collection_paused():
        with collection_paused():
            assert not gc.isenabled()
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
