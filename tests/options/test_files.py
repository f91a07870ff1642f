import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.options.files import MAX_DEPTH, MAX_SIZE, parse_json, read_json, with_lower_keys

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('/",]}[\\ é\n'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('/",}'), inner),
    max_leaves=10,
)


@given(VALUES)
def test_comments_and_trailing_commas_change_nothing(value):
    lines = json.dumps(value, indent=1, ensure_ascii=False).split("\n")
    closes_next = [line.strip()[0] in "]}" for line in lines[1:]] + [False]
    text = "".join(
        f'{line}{"," * comma} // a "note, ]\r\n'
        for line, comma in zip(lines, closes_next, strict=True)
    )
    assert parse_json(text, "x") == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    path = tmp_path / "job.json"
    path.write_bytes(f'// job{newline}{{"url": "a://é",{newline}}}{newline}'.encode(encoding))
    assert read_json(path, "The job file") == {"url": "a://é"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'// note\r\n{"a": [1,],\r\n  "b" 2}', "line 3, column 7"),
        (b"[,]", "line 1, column 2"),
        (b"[1,,]", "line 1, column 4"),
        (b"", "line 1, column 1"),
        (b'"\xe9"', "not UTF-8"),
        (b"1" * 5000, "line 1, column 1"),
        (b"[" * 10**6, f"limit of {MAX_DEPTH} levels"),
        (b" " * (MAX_SIZE + 1), "limit of 4 MiB"),
    ],
    ids=range(8),
)
def test_an_error_names_the_file_and_the_cause(tmp_path, data, cause):
    path = tmp_path / "job.json"
    path.write_bytes(data)
    with pytest.raises(ValueError, match=rf"The job file '.*job\.json' .*{cause}"):
        read_json(path, "The job file")


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(ValueError, match="cannot be read: No such file"):
        read_json(tmp_path / "none", "x")
    with pytest.raises(ValueError, match="cannot be read: Is a directory"):
        read_json(tmp_path, "x")


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert parse_json(text, "x") == json.loads(text)


@pytest.mark.parametrize("again", ['"a"', "'a'", "a", r'"\u0061"', '/* "b": { */ a // }\n'])
@given(VALUES)
def test_a_repeated_key_is_refused_unless_its_values_are_equal(again, value):
    def twice(second):
        first, second = json.dumps(value), json.dumps(second)
        return f'[{{"b": {{"a": {first},\n"c": {{a: 0}}, {again}: {second},}}}}]'

    assert parse_json(twice(value), "x") == [{"b": {"a": value, "c": {"a": 0}}}]
    with pytest.raises(ValueError, match="key 'a' two different values, at line 1 and at line 2"):
        parse_json(twice([value]), "x")


def test_repeats_in_strict_json_in_other_letter_case_and_of_comments():
    with pytest.raises(ValueError, match="key 'output' two different"):
        parse_json('{"output": "a", "output": "b"}', "x", strict=True)
    with pytest.raises(ValueError, match="key 'rank_id' two different"):
        with_lower_keys({"rank_id": 0, "Rank_ID ": 1}, "x")
    assert parse_json('{"_comment": "a", "//": 1, "_comment": "b", "//": 2, "k": 3}', "x")["k"] == 3
