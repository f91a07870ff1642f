import os
import threading

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import npu_init as npu
from npu_bridge.training import checkpoints
from npu_bridge.training.checkpoints import leftovers

DATA = "data-00000-of-00001"
DEAD = [
    f"model.ckpt-7_temp/part-00000-of-00001.{DATA}.tempstate123",
    f"best.{DATA}.tempstate456",
    f"checkpoint.tmp{'a' * 32}",
    ".model.h5.0123abcd.part.h5",
]
THE_USERS = ["my_temp/notes", "temp-1700000000/variables", "notes.tmp", f"other.{DATA}", "model.h5"]


def create(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def saving(graph):
    """Gives what saves a value under a prefix, and what restores one."""
    value = tf.Variable(0.0)
    saver = tf.train.Saver()
    with tf.Session() as session:

        def save(prefix, number):
            value.load(number, session)
            saver.save(session, str(prefix), write_meta_graph=False, write_state=False)

        def restore(prefix):
            saver.restore(session, str(prefix))
            return session.run(value)

        yield save, restore


def test_a_save_removes_what_killed_ones_left_and_nothing_else(tmp_path, saving):
    create(tmp_path, DEAD + THE_USERS)
    (tmp_path / "empty_temp").mkdir()
    saving[0](tmp_path / "new", 1)
    assert names_in(tmp_path) == {*THE_USERS, "new.index", f"new.{DATA}"}
    assert (tmp_path / "empty_temp").exists()


def test_only_what_is_an_unfinished_export_is_removed(tmp_path):
    kept = {"1700000000/saved_model.pb", "temp-1700000001/notes"}
    create(tmp_path, [*kept, "temp-1700000002/variables/variables.index"])
    leftovers.remove_unfinished_exports(tmp_path)
    assert names_in(tmp_path) == kept


def test_a_live_save_is_left_alone(tmp_path):
    create(tmp_path, DEAD[:1])
    tidying = threading.Thread(target=checkpoints.remove_leftovers, args=[tmp_path])
    with checkpoints.locking(tmp_path):
        tidying.start()
        tidying.join(0.3)
        assert names_in(tmp_path) == set(DEAD[:1])
    tidying.join()
    assert names_in(tmp_path) == set()


def test_the_wait_for_a_writer_that_is_stuck_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("HCCL_EXEC_TIMEOUT", "0.1")
    errors = []

    def write():
        with pytest.raises(RuntimeError, match="to finish writing") as caught:
            checkpoints.remove_leftovers(tmp_path)
        errors.append(caught.value)

    with checkpoints.locking(tmp_path):
        (other := threading.Thread(target=write)).start()
        other.join()
    assert len(errors) == 1


@pytest.mark.parametrize(
    ("replaced", "expected"),
    [([], 1), ([DATA], 1), ([DATA, "half an index"], 1), ([DATA, "index"], 2)],
)
def test_a_checkpoint_that_was_being_replaced_is_the_old_or_the_new(
    tmp_path, saving, replaced, expected
):
    save, restore = saving
    save(tmp_path / "best", 1)
    save(tmp_path / "new", 2)
    killed = leftovers.backing_up(tmp_path / "best")
    killed.__enter__()
    for part in replaced:
        if part == "half an index":
            os.truncate(tmp_path / "best.index", 20)
        else:
            (tmp_path / f"new.{part}").replace(tmp_path / f"best.{part}")
    assert restore(tmp_path / "best") == expected
    assert not list(tmp_path.glob(".*"))


def test_an_h5_file_that_cannot_be_finished_leaves_the_earlier_one(tmp_path, graph, monkeypatch):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[1])])
    for save in (model.save, model.save_weights):
        save(str(tmp_path / "model.h5"))
        earlier = (tmp_path / "model.h5").read_bytes()
        with monkeypatch.context() as patches, pytest.raises(ZeroDivisionError):
            patches.setattr(np, "array_split", lambda *_: 1 / 0)
            save(str(tmp_path / "model.h5"))
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_a_config_that_asks_for_no_graph_files_gets_none(tmp_path):
    def model_fn(features, mode):
        train_op = tf.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, loss=features, train_op=train_op)

    config = npu.NPURunConfig().replace(checkpoint_save_graph_def=False)
    for _ in range(2):
        npu.NPUEstimator(model_fn, tmp_path, config).train(lambda: tf.constant(1.0), steps=1)
    assert {path.suffix for path in tmp_path.glob("[mg]*")} == {".index", f".{DATA}"}
