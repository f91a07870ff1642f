import tensorflow as tf

from npu_bridge import engine
from npu_bridge.engine import session as device_sessions
from npu_bridge.engine.session_config import npu_config_proto


def test_the_adapters_line_is_logged_once_and_only_for_the_device(graph, capsys):
    engine.install()
    device_sessions._announce_compilation.cache_clear()
    one = tf.constant(1.0)
    with tf.Session() as session:
        session.run(one)
    assert "Ascend" not in capsys.readouterr().err

    for _ in range(2):
        with tf.Session(config=npu_config_proto()) as session:
            session.run(one), session.run(one + 1)
    words = "The model has been compiled on the Ascend AI processor"
    (line,) = (line for line in capsys.readouterr().err.splitlines() if words in line)
    assert "emulated" in line.partition(words)[2]
    assert "tf_adapter" in line
