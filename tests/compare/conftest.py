import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.support import device_session


@pytest.fixture
def dump(tmp_path):
    """Run what `build` makes of a fed batch, and give the ``dump_path``."""
    numbers = itertools.count()

    def dump(build, mode=None, steps=1, seed=0, data=0, shape=(16, 8), **options):
        folder = tmp_path / f"run_{next(numbers)}"
        folder.mkdir()
        options |= {"precision_mode": mode} if mode else {}
        with tf.Graph().as_default():
            tf.set_random_seed(seed)
            x, rng = tf.placeholder(tf.float32, shape, "x"), np.random.default_rng(data)
            fetches = build(x)
            with device_session(enable_dump=True, dump_path=folder, **options) as session:
                session.run(tf.global_variables_initializer())
                for _ in range(steps):
                    session.run(fetches, {x: rng.normal(size=shape)})
        return folder

    return dump
