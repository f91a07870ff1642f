import json

import pytest

from tests.compat.tf1.contrib import sequence_cases

EXPECTED = json.loads(sequence_cases.EXPECTED.read_text())


def each_case(prefix):
    return pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith(prefix)])


def assert_as_in_1_15(name, build=None):
    """Compare case `name`. Another `build` of it may initialise its variables otherwise."""
    actual = sequence_cases.observe(build or sequence_cases.CASES[name])
    expected = EXPECTED[name]
    if build:
        actual, expected = ({k.split(" =")[0]: v for k, v in x.items()} for x in (actual, expected))
    assert actual.keys() == expected.keys(), actual.keys() ^ expected.keys()
    for key, (shape, value) in expected.items():
        assert actual[key] == [shape, pytest.approx(value, 2e-4, 2e-5)], (key, actual[key], value)
