"""The register of cases, and what they share."""

import functools
from pathlib import Path

import numpy as np
import tensorflow as tf

EXPECTED = Path(__file__).with_name("expected.json")
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def cases(table):
    """Make a case of the decorated function for each entry of `table`."""

    def register(function):
        for name, entry in table.items():
            CASES[f"{function.__name__}-{name}"] = functools.partial(function, entry)

    return register


def result_of(name, folder):
    with tf.Graph().as_default():
        return plain(CASES[name](folder))


def plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return value.decode() if isinstance(value, bytes) else value


def noise(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype(np.float32)


def digest(array):
    """The shape and a mean that depends on the place of every element."""
    array = np.asarray(array, np.float64)
    return [str(array.shape), np.mean(array * (1.5 + noise(*array.shape, seed=9)))]


def run(fetches):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        session.run(tf.tables_initializer())
        return session.run(fetches)


def names(variables):
    return " ".join(variable.op.name for variable in variables)


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except (KeyError, ValueError) as error:
        return type(error).__name__


def images():
    return tf.constant(noise(2, 6, 6, 4))


def momentum():
    return tf.train.MomentumOptimizer(0.1, 0.9)


def pixels(*shape):
    return (noise(*shape) * 127 + 128).astype(np.uint8)
