import os
import subprocess
import sys

import pytest

SCRIPT = """
import tensorflow as tf
tf.Session().run(tf.ones([2, 2]) @ tf.ones([2, 2]))
"""
COMPLAINS = """
with tf.Session() as session:
    try:
        session.run(tf.read_file("absent"))
    except tf.errors.NotFoundError:
        tf.logging.warning("mine")
"""


def printed(source, level):
    variables = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    variables |= {"TF_CPP_MIN_LOG_LEVEL": level} if level else {}
    command = [sys.executable, "-m", "npu_bridge", "run", "-c", source]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


@pytest.mark.usefixtures("quick_interpreters")
class TestStart:
    def test_nothing_is_printed_before_the_scripts_own_trouble(self):
        first, *others = printed(SCRIPT + COMPLAINS, None).splitlines()
        assert first.startswith("W0000") and "absent" in first
        assert others[-1] == "WARNING:tensorflow:mine"

    def test_a_high_level_is_obeyed(self):
        assert printed(SCRIPT + COMPLAINS, "3") == "WARNING:tensorflow:mine\n"

    def test_a_low_level_is_obeyed(self):
        assert "\nI0000 " in printed(SCRIPT, "0")
