"""Kills a job at random moments, and starts it again.

    python -m tests.training.checkpoints.kills RANKS KILLS

Each restart must find a whole checkpoint, and each job must end with the variables of one that was
never killed, and with nothing unfinished in its folder.
"""

import argparse
import itertools
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

from npu_bridge import npu_init as npu
from npu_bridge.npu_init import tf

STEPS, EXPORT_EVERY = 24, 8
FINISHED = re.compile(
    r"checkpoint|graph\.pbtxt|events\..*|export|model\.ckpt-\d+\.(index|meta|data-00000-of-00001)"
)


def model_fn(features, mode):
    """The batch follows from the step and the rank, so a resumed job sees the same data."""
    step = tf.train.get_global_step()
    if mode == tf.estimator.ModeKeys.TRAIN:
        features = tf.random.stateless_normal([4, 256], tf.stack([step, npu.get_rank_id()]))
    outputs = tf.layers.dense(features, 1024, tf.tanh)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, outputs)
    loss = tf.reduce_mean((outputs - 0.5) ** 2)
    scale = npu.ExponentialUpdateLossScaleManager(2.0, 5)
    optimizer = npu.NPUOptimizer(tf.train.AdamOptimizer(0.01), scale, True, True)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=optimizer.minimize(loss, step))


def serving():
    x = tf.placeholder(tf.float32, [None, 256])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


def train(folder):
    config = npu.NPURunConfig(2, tf_random_seed=1, save_checkpoints_steps=2, keep_checkpoint_max=2)
    estimator = npu.NPUEstimator(model_fn, folder, config)
    for last in range(EXPORT_EVERY, STEPS + 1, EXPORT_EVERY):
        estimator.train(lambda: tf.constant(0.0), max_steps=last)
        if estimator.get_variable_value("global_step") == last:
            estimator.export_saved_model(str(folder / "export"), serving)


def forked(function, *arguments, **variables):
    """This process never runs a session, so its children can. They save the import."""
    if pid := os.fork():
        return pid
    try:
        os.environ.update({name: str(value) for name, value in variables.items()})
        function(*arguments)
    except BaseException as error:
        if "has lost rank" not in str(error):
            traceback.print_exc()
            os._exit(1)
    os._exit(0)


def start(folder, size):
    job = {"RANK_SIZE": size, "NPU_BRIDGE_RENDEZVOUS": folder.parent / "meet"}
    return [forked(train, folder, RANK_ID=rank, **job) for rank in range(size)]


def wait(ranks):
    return [os.waitstatus_to_exitcode(os.waitpid(rank, 0)[1]) for rank in ranks]


def variables(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def check_whole(folder):
    if state := tf.train.get_checkpoint_state(str(folder)):
        variables(state.model_checkpoint_path)
    for export in folder.glob("export/[0-9]*"):
        assert tf.saved_model.contains_saved_model(str(export))
        variables(export / "variables" / "variables")


def check_finished(folder, unbroken):
    np.testing.assert_equal(variables(folder), variables(unbroken))
    assert [path for path in folder.iterdir() if not FINISHED.fullmatch(path.name)] == []
    assert not list(folder.glob("export/temp-*"))
    for data in folder.glob("*.data-*"):
        variables(data.with_suffix(""))


def doing(folder):
    if any(folder.glob("export/temp-*")):
        return "an export"
    return "a save" if any(folder.glob(".*.npu_saving")) else "other work"


def has_ended(rank):
    return os.waitid(os.P_PID, rank, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def kill_at_random(rng, folder, ranks, seconds):
    """Gives what the kill has hit, or None if the job ended first."""
    deadline = time.monotonic() + rng.uniform(0, seconds)
    aim = rng.choice([None, "a save", "an export"])
    while time.monotonic() < deadline or (aim and doing(folder) != aim):
        if any(map(has_ended, ranks)):
            return None
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.02))
    hit, has_met = doing(folder), any(folder.glob("*.index"))
    first, *others = rng.sample(ranks, len(ranks))
    os.kill(first, signal.SIGKILL)
    # The other rank must end by itself. Before the two have met, only a timeout would tell it.
    give_up = time.monotonic() + (8 if has_met and rng.random() < 0.5 else 0)
    while time.monotonic() < give_up and not all(map(has_ended, others)):
        time.sleep(0.01)
    for rank in others:
        os.kill(rank, signal.SIGKILL)
    return hit


def main(size, kills, seed):
    rng, hits = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as root:
        unbroken, started = Path(root, "unbroken"), time.monotonic()
        assert not any(wait(start(unbroken, size)))
        seconds = (time.monotonic() - started) / 2
        for jobs in itertools.count(1):
            folder, hit = Path(root, f"job_{jobs}"), "nothing yet"
            while hit:
                ranks = start(folder, size)
                hit = hits.total() < kills and kill_at_random(rng, folder, ranks, seconds)
                assert set(wait(ranks)) <= ({0, -signal.SIGKILL} if hit else {0})
                assert wait([forked(check_whole, folder)]) == [0]
                hits.update([hit] if hit else [])
            assert wait([forked(check_finished, folder, unbroken)]) == [0]
            if hits.total() == kills:
                print(f"{jobs} jobs ended as an unbroken one. The kills hit: {dict(hits)}")
                return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranks", type=int)
    parser.add_argument("kills", type=int)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(main(*vars(parser.parse_args()).values()))
