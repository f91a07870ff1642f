import json

import pytest

from tests.compat.tf1.contrib import cases

EXPECTED = json.loads(cases.EXPECTED.read_text())


def leaves(value, path=""):
    if not isinstance(value, dict | list) or not value:
        return {path: repr(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: leaf for key, item in items for k, leaf in leaves(item, f"{path}/{key}").items()}


@pytest.mark.parametrize("name", cases.CASES)
def test_the_result_is_that_of_tensorflow_1_15(name, tmp_path):
    actual, expected = leaves(cases.result_of(name, str(tmp_path))), leaves(EXPECTED[name])
    assert actual.keys() == expected.keys()
    different = {
        path: (actual[path], value)
        for path, value in expected.items()
        if actual[path] != (pytest.approx(value, 1e-4, 1e-6) if isinstance(value, float) else value)
    }
    assert different == {}
