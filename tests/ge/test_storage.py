import json
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import cli, ge
from npu_bridge.ge.storage import folder as folder_module
from tests.ge.support import assert_close, graph_of, parallel, session_for
from tests.stored_models import expected, export, mlp, rows

PARTS = [f"net_0_{device}_0_0_7" for device in range(2)]


def sharded(tmp_path, scale=1, stages=None, ranks=2, spmd=True):
    session = session_for(tmp_path, parallel(stages, None, ranks), spmd)
    session.add_graph(7, graph_of(lambda: mlp(lambda w, name: tf.constant(w * scale))))
    session.shard_graphs()
    return session


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_loads(folder, scale=1):
    with ge.load_sharded(folder) as model:
        assert_close([model.run(7, [rows(2)])[0] / scale**2], [expected(rows(2))])


def test_the_command_writes_parts_that_a_fresh_process_runs(tmp_path, capsys, run_python):
    options, out = tmp_path / "options.json", tmp_path / "out [1]"
    options.write_text(json.dumps(parallel(stages=2, ranks=2)))
    arguments = ["shard", str(export(tmp_path / "my model")), "--options", str(options)]
    assert cli.main([*arguments, "--out", str(out)]) == 0
    title, header, *table, _ = capsys.readouterr().out.splitlines()
    assert title == "2 stages x 1 replicas x 2 tensor ranks"
    assert {"ops", "weights", "cost", "received", "sent"} <= set(header.split())
    assert [(row.split()[0], row.split()[6:8]) for row in table] == [
        *((device, ["1", "KiB"]) for device in "01"),
        *((device, ["512", "B"]) for device in "23"),
    ]
    assert sorted(p.stem for p in out.glob("*.pb")) == [f"my_model_0_{d}_0_0_0" for d in range(4)]

    np.save(tmp_path / "x.npy", rows(3))
    source = """
        import sys
        import numpy as np
        import tensorflow as tf
        from npu_bridge import ge, runtime

        model = ge.load_sharded(sys.argv[1])
        np.save("y.npy", model.run(0, [np.load("x.npy")])[0])
        assert tf.executing_eagerly() and not hasattr(tf, "Session")
        print([runtime.get_device(number).memory.used for number in range(5)])
    """
    assert run_python(source, out).stdout == "[1024, 1024, 512, 512, 0]\n"
    assert_close([np.load(tmp_path / "y.npy")], [expected(rows(3))])

    assert cli.main([*arguments, "--out", str(options)]) == 1
    assert "must be a folder" in capsys.readouterr().err


def test_each_file_is_a_graph_that_stock_tensorflow_imports(tmp_path):
    sharded(tmp_path).save_graphs_to_pb(tmp_path / "out")
    files = [part + suffix for part in PARTS for suffix in (".pb", ".weights.npz")]
    assert sorted(contents(tmp_path / "out")) == ["graphs.json", *files]
    for part in PARTS:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.GraphDef.FromString((tmp_path / f"out/{part}.pb").read_bytes()))
        assert [op.type for op in graph.get_operations()].count("MatMul") == 2


def test_an_empty_path_shards_and_writes_nothing(tmp_path, monkeypatch, warnings_logged):
    monkeypatch.chdir(tmp_path)
    session = session_for(tmp_path, parallel(ranks=2))
    session.add_graph(7, graph_of(mlp))
    assert session.shard_graphs_to_file("") == session.save_graphs_to_pb("") == ge.SUCCESS
    assert (len(session.graph_ids()), list(contents(tmp_path))) == (2, ["parallel.json"])
    assert "deprecated" in warnings_logged[0]
    session.shard_graphs_to_file()
    assert_loads(".")


def test_with_sharding_off_graphs_are_saved_whole(tmp_path):
    session = ge.Session()
    session.add_graph(7, graph_of(mlp))
    assert session.shard_graphs_to_file(tmp_path) == ge.SUCCESS
    assert session.graph_ids() == [7]
    assert [path.name for path in tmp_path.glob("*.pb")] == ["net_7.pb"]
    assert_loads(tmp_path)


@pytest.mark.parametrize("path", ["parallel.json", "absent/out", "a\0b", "x" * 300, None])
def test_a_bad_path_fails_before_the_session_changes(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = session_for(tmp_path, parallel(ranks=2))
    session.add_graph(7, graph_of(mlp))
    with pytest.raises(ge.GeError, match=r"file_path|too long"):
        session.shard_graphs_to_file(path)
    assert session.graph_ids() == [7]


def test_a_save_that_is_cut_off_at_any_step_leaves_the_earlier_one(tmp_path, monkeypatch):
    out, later, replace = tmp_path / "out", sharded(tmp_path, 2, stages=3, ranks=None), Path.replace
    sharded(tmp_path).save_graphs_to_pb(out)
    earlier, killed = contents(out), []

    def interrupt_once_more(path, target):
        steps.append(path)
        if len(steps) > len(killed):
            killed.append(shutil.copytree(out, tmp_path / f"killed{len(killed)}"))
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt_once_more)
        while contents(out) == earlier:
            steps = []
            try:
                later.save_graphs_to_pb(out)
            except KeyboardInterrupt:
                assert contents(out) == earlier
    assert len(killed) > 12
    assert_loads(out, 2)
    for copy in killed:
        assert all(folder_module.committed(copy, n).read_bytes() == earlier[n] for n in earlier)
    for copy in killed[4::5]:
        assert_loads(copy)
        later.save_graphs_to_pb(copy)
        assert contents(copy) == contents(out)


def test_a_first_save_that_is_killed_before_it_commits_counts_for_nothing(tmp_path, monkeypatch):
    out, replace, other = tmp_path / "out", Path.replace, ge.Session()

    def copy_before_commit(path, target):
        if path.is_dir():
            shutil.copytree(out, tmp_path / "killed")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_before_commit)
        sharded(tmp_path).save_graphs_to_pb(out)
    other.add_graph(8, graph_of(mlp, "other"))
    other.save_graphs_to_pb(tmp_path / "killed")
    assert ge.load_sharded(tmp_path / "killed").graph_ids() == [8]
    assert len(contents(tmp_path / "killed")) == 3


def test_a_later_save_replaces_its_own_graphs_and_keeps_the_others(tmp_path):
    out, other = tmp_path / "out", ge.Session()
    sharded(tmp_path).save_graphs_to_pb(out)
    other.add_graph(8, graph_of(mlp, "other"))
    other.save_graphs_to_pb(out)
    sharded(tmp_path, 3, spmd=False).save_graphs_to_pb(out)
    assert sorted(path.name for path in out.glob("*.pb")) == ["net_7.pb", "other_8.pb"]
    other.add_graph(7, graph_of(mlp, "third"))
    with pytest.raises(ge.GeError, match="another graph with the id 7, 'net'"):
        other.save_graphs_to_pb(out)
    assert_loads(out, 3)


def test_a_file_that_no_save_wrote_is_not_overwritten(tmp_path):
    (tmp_path / "net_7.pb").write_text("The user's")
    session = sharded(tmp_path, spmd=False)
    before = contents(tmp_path)
    with pytest.raises(ge.GeError, match=r"net_7\.pb' would be overwritten"):
        session.save_graphs_to_pb(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", [".pb", ".weights.npz"])
def test_a_missing_or_damaged_part_is_named(suffix, tmp_path):
    sharded(tmp_path).save_graphs_to_pb(tmp_path)
    path = tmp_path / (PARTS[1] + suffix)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(ge.GeError, match=f"{path.name}.*damaged"):
        ge.load_sharded(tmp_path)
    path.unlink()
    with pytest.raises(ge.GeError, match=f"{path.name}.*missing"):
        ge.load_sharded(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "newer"),
        ('"targets"', '"target"', "damaged"),
        (f'"{PARTS[0]}.pb"', '"../outside.pb"', "not a graph's"),
        ('"placeholder": "x"', '"placeholder": "z"', "does not match"),
        ('"devices": [0, 1]', '"devices": [0, 99]', "NPU_BRIDGE_DEVICE_COUNT"),
    ],
)
def test_a_bad_manifest_is_refused(old, new, message, tmp_path):
    sharded(tmp_path).save_graphs_to_pb(tmp_path)
    path = tmp_path / "graphs.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ge.GeError, match=message):
        ge.load_sharded(tmp_path)


def test_variables_of_every_type_are_saved_as_they_are_now(graph, tmp_path):
    values = [[b"a\0", b""], b"one", True, np.ones(3, tf.bfloat16.as_numpy_dtype), 2**40]
    variables = [tf.Variable(value) for value in values]
    unset = tf.Variable(1.0, name="unset")
    session = ge.Session()
    session.add_graph(0, ge.Graph("init", graph, [], [v.initializer for v in variables]))
    session.add_graph(1, ge.Graph("read", graph, [], variables))
    session.add_graph(2, ge.Graph("unset", graph, [], [unset]))
    session.run_graph(0)
    session.save_graphs_to_pb(tmp_path)
    model = ge.load_sharded(tmp_path)
    for found, wanted in zip(model.run(1), session.run_graph(1), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    with pytest.raises(ge.GeError, match="unset"):
        model.run(2)


@pytest.mark.long
def test_weights_past_two_gibibytes(graph, tmp_path):
    if psutil.virtual_memory().available < 14 * 2**30:
        pytest.skip("needs 14 GiB of free memory")
    count = 2**19 + 8
    table = tf.Variable(lambda: tf.fill([count, 1024], 1.0), use_resource=True)
    with tf.control_dependencies([table.initializer]):
        init = tf.scatter_update(table, [count - 1], tf.fill([1, 1024], 7.0)).op
    ids = tf.placeholder(tf.int32, [None])
    with session_for(tmp_path, parallel(stages=2)) as session:
        session.add_graph(0, ge.Graph("init", graph, [], [init]))
        session.add_graph(
            1, ge.Graph("net", graph, [ids], [tf.reduce_max(tf.gather(table, ids), 1)])
        )
        session.run_graph(0)
        session.remove_graph(0)
        session.shard_graphs_to_file(tmp_path / "out")
    try:
        assert max(path.stat().st_size for path in (tmp_path / "out").iterdir()) > 2**31
        with ge.load_sharded(tmp_path / "out") as model:
            assert model.run(1, [[0, count - 1]])[0].tolist() == [1, 7]
    finally:
        shutil.rmtree(tmp_path / "out")


def test_format_1_stays_readable():
    """Never write these files again. They hold relu(x @ [[1, 2], [3, 4]]) @ [[1, 0], [1, 1]]."""
    with ge.load_sharded(Path(__file__).with_name("format_1")) as model:
        assert model.run(1, [[[1, 1], [5, -2]]])[0].tolist() == [[10, 6], [2, 2]]
