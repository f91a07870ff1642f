import copy
import importlib
import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest
from absl import flags
from google.protobuf import descriptor_pb2, text_format

from npu_bridge.compat import imports
from npu_bridge.compat.libraries import arguments, pandas_names, protobuf_files

SCHEMA = """
name: "old_job.proto" package: "old"
message_type {
  name: "Job"
  field { name: "steps" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 default_value: "7" }
  nested_type { name: "Stage" }
}
enum_type { name: "Mode" value { name: "TRAIN" number: 0 } value { name: "EVAL" number: 1 } }
"""
OLD_MODULE = """
from google.protobuf import descriptor as _descriptor

DESCRIPTOR = _descriptor.FileDescriptor(
  name='old_job.proto',
  package='old',
  syntax='proto2',
  serialized_pb={!r}
)
_STEPS = _descriptor.EnumValueDescriptor(name='TRAIN', index=0, number=0)
"""


@pytest.fixture
def old_numpy():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "numpy"]
    saved = [dict(vars(module)) for module in modules]
    arguments.patch_numpy(np)
    yield
    for module, names in zip(modules, saved, strict=True):
        vars(module).update(names)


def test_a_module_from_an_old_protoc_loads(tmp_path, monkeypatch):
    schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
    (tmp_path / "old_job_pb2.py").write_text(OLD_MODULE.format(schema.SerializeToString()))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TypeError, match="Descriptors cannot be created directly"):
        importlib.import_module("old_job_pb2")

    monkeypatch.setattr(imports._hook, "rules", [protobuf_files.find_spec, *imports._hook.rules])
    module = importlib.import_module("old_job_pb2")

    assert (module.Job().steps, module.EVAL, module.Mode.Name(0)) == (7, 1, "TRAIN")
    assert text_format.Parse("steps: 3", module.Job()).SerializeToString() == b"\x08\x03"
    assert module.Job.Stage.DESCRIPTOR.full_name == "old.Job.Stage"


@pytest.mark.parametrize("name", ["array", "asarray"])
def test_ragged_rows_become_objects(old_numpy, name):
    convert = getattr(np, name)
    assert convert([[1], [2, 3]]).tolist() == [[1], [2, 3]]
    assert convert([(np.zeros(3), 1), (np.ones(3), 0)]).shape == (2, 2)
    assert convert([[1], [2]], "int8").dtype == np.int8
    with pytest.raises(ValueError, match="inhomogeneous"):
        convert([[1], [2, 3]], dtype=int)


def test_ragged_rows_are_saved(old_numpy, tmp_path):
    rows = [np.zeros((3, 2)), np.ones(2)]
    np.savez(tmp_path / "a", rows=rows)
    assert np.load(tmp_path / "a.npz", allow_pickle=True)["rows"].shape == np.shape(rows) == (2,)


def test_libraries_still_get_the_error_for_ragged_rows(old_numpy):
    for function in ("array", "shape"):
        with pytest.raises(ValueError, match="inhomogeneous"):
            eval(compile(f"np.{function}([[1], [2, 3]])", "/lib/site-packages/library.py", "eval"))


def test_loadtxt_takes_a_long_delimiter(old_numpy, tmp_path):
    path = tmp_path / "ratings.dat"
    path.write_bytes(b"user::item\r\n1::2\r\n3::4\r\n")
    assert np.loadtxt(path, delimiter="::", skiprows=1).tolist() == [[1, 2], [3, 4]]
    assert np.loadtxt([b"1, 2"], delimiter=", ").tolist() == [1, 2]


def test_arguments_that_numpy_now_refuses(old_numpy):
    assert np.array([1], copy=False).tolist() == [1]
    assert np.linspace(0, 1, 3.0).tolist() == np.linspace(0, 1, num=6 / 2).tolist() == [0, 0.5, 1]
    assert np.reshape(a=[1, 2], newshape=(2, 1)).shape == (2, 1)
    assert np.vstack(map(np.ones, [2, 2])).shape == np.stack({1: [1, 2], 2: [3, 4]}.values()).shape
    assert np.array([-1, 300], np.uint8).tolist() == [255, 44]
    assert np.percentile([1, 2], 50, interpolation="lower") == 1
    assert np.histogram([0, 1], 1, normed=True)[0] == 1
    assert np.unravel_index(3, dims=(2, 2)) == (1, 1)
    assert [len(part) for part in np.array_split([[1], [2, 3], [4]], 2)] == [2, 1]


def test_a_generator_is_summed_item_by_item(old_numpy):
    assert np.sum(row for row in np.ones((3, 2))).tolist() == [3, 3]
    assert (np.sum(x for x in ()), np.sum([[1, 2]], axis=1).tolist()) == (0, [3])


def test_pandas_takes_an_amended_function(old_numpy):
    table = pd.DataFrame({"a": [1, 1], "b": [2, 3]})
    assert table.groupby("a").agg(np.sum)["b"].tolist() == [np.sum(table["b"])] == [5]


@pytest.mark.parametrize("name", ["array", "stack", "sum"])
def test_an_amended_function_is_copied_and_pickled_as_itself(old_numpy, name):
    function = getattr(np, name)
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function


def test_an_enum_flag_takes_its_values_as_one_string(monkeypatch):
    monkeypatch.setattr(flags.EnumParser, "__init__", flags.EnumParser.__init__)
    arguments.patch_flags(flags)
    values = flags.FlagValues()
    flags.DEFINE_enum("kind", "keras", "keras', 'graph_rewrite", "", flag_values=values)
    values(["script", "--kind=graph_rewrite"])
    assert values.kind == "graph_rewrite"
    with pytest.raises(flags.IllegalFlagValueError):
        values(["script", "--kind=other"])


def test_yaml_load_needs_no_loader():
    yaml = types.SimpleNamespace(FullLoader="full")
    yaml.load = yaml.load_all = lambda stream, Loader: (stream, Loader)
    arguments.patch_yaml(yaml)
    assert yaml.load("a: 1") == yaml.load_all("a: 1") == ("a: 1", "full")
    assert yaml.load("a: 1", Loader="safe") == ("a: 1", "safe")


def test_removed_pandas_methods():
    pandas_names.restore(pd)
    table = pd.DataFrame({"a": [1], "b": ["x"]})

    grown = table.append({"a": 2, "b": "y"}, ignore_index=True).append([table, table])

    assert grown.as_matrix(["a"]).tolist() == [[1], [2], [1], [1]]
    assert (grown.index.tolist(), grown["a"].dtype) == ([0, 1, 0, 0], np.int64)
    assert table.append([{"a": 3, "b": "z"}])["b"].tolist() == ["x", "z"]
    assert list(table["a"].append(table["a"], ignore_index=True).iteritems()) == [(0, 1), (1, 1)]
    with pytest.raises(TypeError, match="ignore_index"):
        table.append({"a": 2})
