import re
import textwrap
from pathlib import Path

import pytest

import npu_bridge.npu_init
from npu_bridge import convert as convert_package

TF, HVD = "import tensorflow as tf\n", "import tensorflow as tf\nimport horovod.tensorflow as hvd\n"
STAR = "from npu_bridge.npu_init import *\n"
DEFAULTS = "save_summary_steps=100, save_checkpoints_secs=600"
DYNAMIC = (
    "ExponentialUpdateLossScaleManager({}, {}, "
    "decr_every_n_nan_or_inf=1, incr_ratio={}, decr_ratio=1 / {})"
)


@pytest.fixture
def port(convert):
    """Gives the ported code that follows the imports, and the kinds and lines of the items."""

    def port(code):
        files, items = convert({"job.py": code})
        lines = files["job.py"].decode().splitlines()
        body = "\n".join(line for line in lines if not re.match("(import|from) ", line))
        return body, [(item["kind"], item["line"]) for item in items]

    return port


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tf.Session()", "tf.Session(config=npu_config_proto())"),
        ("tf.compat.v1.Session('', g, c)", "tf.compat.v1.Session('', g, npu_config_proto(c))"),
        ("tf.Session(config=c, **more)", "tf.Session(config=npu_config_proto(c), **more)"),
        (
            "sv = tf.train.Supervisor()\nsv.managed_session('')",
            "sv = tf.train.Supervisor()\nsv.managed_session('', config=npu_config_proto())",
        ),
        (
            "tf.train.MonitoredSession()",
            "tf.train.MonitoredSession(session_creator="
            "tf.train.ChiefSessionCreator(config=npu_config_proto()))",
        ),
        (
            "tf.contrib.slim.learning.train(op, 'logs')",
            "tf.contrib.slim.learning.train(op, 'logs', session_config=npu_config_proto())",
        ),
        (
            "tf.estimator.Estimator(f, 'd')",
            f"NPUEstimator(f, 'd', config=NPURunConfig({DEFAULTS}))",
        ),
        (
            "tf.estimator.Estimator(f, None, tf.estimator.RunConfig('d', 1, 2, 3), p, w)",
            "NPUEstimator(f, None, NPURunConfig(model_dir='d', tf_random_seed=1, "
            "save_summary_steps=2, save_checkpoints_steps=3), p, warm_start_from=w)",
        ),
        (
            "c = tf.estimator.RunConfig()\ntf.estimator.Estimator(f, config=c)\nuse(c)",
            "c = tf.estimator.RunConfig()\n"
            "tf.estimator.Estimator(f, config=npu_run_config_init(c))\nuse(c)",
        ),
        (
            "tf.estimator.Estimator(f, config=tf.estimator.RunConfig(protocol='grpc'))",
            "tf.estimator.Estimator(f, config="
            "npu_run_config_init(tf.estimator.RunConfig(protocol='grpc')))",
        ),
        (
            "tf.estimator.DNNClassifier([8], columns)",
            "tf.estimator.DNNClassifier([8], columns, config=npu_run_config_init())",
        ),
        (
            "tf.contrib.tpu.RunConfig(cluster=tf.contrib.cluster_resolver.TPUClusterResolver('x'))",
            "tf.contrib.tpu.RunConfig(cluster=None)",
        ),
        ("tf.keras.backend.clear_session()", "npu_clear_session()"),
        ("tf.device('/GPU:1')", "tf.device('/cpu:0')"),
        (
            "tf.device('/job:w/device:GPU:0' if a else None)",
            "tf.device('/job:w/cpu:0' if a else None)",
        ),
        ("d = 'gpu:0'\ntf.device(d)", "d = 'gpu:0'\ntf.device('cpu:0')"),
    ],
)
def test_a_call_is_ported(port, before, after):
    assert port(TF + before) == (after, [])


@pytest.mark.parametrize(
    ("scale", "manager"),
    [
        ("'dynamic'", DYNAMIC.format("2**15", 2000, 2.0, 2.0)),
        ("128", "FixedLossScaleManager(128)"),
        ("e.FixedLossScale(loss_scale_value=s)", "FixedLossScaleManager(s)"),
        ("e.DynamicLossScale(8, multiplier=a + b)", DYNAMIC.format(8, 2000, "a + b", "(a + b)")),
    ],
)
def test_loss_scaling_is_ported_and_its_difference_listed(port, scale, manager):
    code = f"{TF}e = tf.train.experimental\ne.MixedPrecisionLossScaleOptimizer(opt, {scale})"
    body, items = port(code)
    assert (body.splitlines()[1], items) == (
        f"NPULossScaleOptimizer(opt, {manager})",
        [("changes-results", 3)],
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("hvd.rank() / hvd.local_size()", "get_npu_rank_id() / get_npu_local_rank_size()"),
        ("hvd.allreduce(x, op=hvd.Sum)", 'npu_allreduce(x, reduction="sum")'),
        (
            "hvd.DistributedOptimizer(o, sparse_as_dense=True)",
            "NPUDistributedOptimizer(o)",
        ),
        (
            "hvd.DistributedOptimizer(tf.keras.optimizers.SGD())",
            "npu_distributed_optimizer_wrapper(tf.keras.optimizers.SGD())",
        ),
        ("hvd.broadcast(x, root_rank=0)", "hccl_ops.broadcast([x], 0)[0]"),
        ("if a:\n    # Why.\n    hvd.shutdown()", "if a:\n    # Why.\n    pass"),
    ],
)
def test_horovod_is_ported_and_no_longer_imported(convert, before, after):
    files, items = convert({"job.py": HVD + before})
    assert (files["job.py"].decode(), items) == (STAR + TF + after, [])


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("data.batch(32)", "changes-results"),
        ("data.padded_batch(32, shapes, drop_remainder=is_training)", "changes-results"),
        ("tf.Session(**settings)", "not-ported"),
        ("tf.py_func(f, [x], tf.float32)", "not-ported"),
        ("tf.device(chosen)", "not-ported"),
        ("tf.distribute.MirroredStrategy()", "not-ported"),
        ("class Mine(tf.estimator.Estimator): pass", "not-ported"),
        ("tf.train.experimental.MixedPrecisionLossScaleOptimizer(opt, scale())", "not-ported"),
    ],
)
def test_what_is_left_alone_is_listed(port, code, kind):
    assert port(TF + code) == (code, [(kind, 2)])


@pytest.mark.parametrize("use", ["hvd.DistributedOptimizer(o, op=hvd.Adasum)", "build(hvd)"])
def test_horovod_stays_imported_while_something_needs_it(convert, use):
    files, items = convert({"job.py": HVD + use})
    assert files["job.py"].decode() == STAR + HVD + use
    assert {item["line"] for item in items} == {3}


@pytest.mark.parametrize(
    "code",
    [
        "import tensorflow.compat.v1 as t\nt.Session()",
        "import tensorflow.compat.v1\ntensorflow.compat.v1.Session()",
        "from tensorflow import Session as S\nS()",
        "from tensorflow import *\nSession()",
        "from tensorflow.python.client import session\nsession.Session()",
        "import tensorflow\ntf = tensorflow.compat.v1\nS = tf.Session\nS()",
        "import tensorflow as tf\ntf = tf.compat.v1\ntf.Session()",
        "try:\n  import tensorflow.compat.v1 as tf\n"
        "except ImportError:\n  import tensorflow as tf\ntf.Session()",
        "def f():\n  import tensorflow as tf\n  return tf.Session()",
        "from common import tf\ntf.Session()",
        "from common import *\ntf.Session()",
        "import common as c\nc.v1.Session()",
        f"{TF}class A:\n  def f(self): self.sv = tf.train.Supervisor()\n"
        "  def g(self): self.sv.managed_session()",
    ],
)
def test_names_are_followed(convert, code):
    files, _ = convert({"job.py": code, "common.py": f"{TF}v1 = tf.compat.v1\n"})
    assert files["job.py"].count(b"(config=npu_config_proto())") == 1
    assert files["job.py"].count(b"from npu_bridge.npu_init import ") == 1


def test_a_name_that_only_looks_like_tensorflows_stays(port):
    code = textwrap.dedent("""\
        requests.Session()  # tf.Session()
        "tf.Session()"
        def f(tf): return tf.Session()
        tf.train.batch([x], 32)
        pool.managed_session()""")
    assert port(f"{TF}import requests\n{code}") == (code, [("not-ported", 5), ("not-ported", 7)])


def test_the_scripts_own_names_keep_their_meaning(convert):
    code = f"import util\n{TF}def npu_config_proto(): pass\ntf.Session()\n"
    files, _ = convert({"job.py": code, "util.py": ""})
    assert files["job.py"].decode().splitlines()[1::3] == [
        "from npu_bridge.npu_init import npu_config_proto as npu_config_proto_",
        "tf.Session(config=npu_config_proto_())",
    ]


def test_the_import_follows_what_is_set_for_tensorflow(convert):
    head = '#!/usr/bin/python\n"""Doc."""\nfrom __future__ import division\n'
    head += 'import os\nos.environ["A"] = "1"\n\n'
    files, _ = convert({"job.py": f"{head}# Why.\n{TF}"})
    assert files["job.py"].decode() == f"{head}{STAR}# Why.\n{TF}"


def test_only_a_main_file_starts_keras(convert):
    files, _ = convert(
        {
            "net.py": "import keras\ndef net(): return keras.Sequential()\n",
            "job.py": "import keras\nimport net\nkeras.models.load_model('m')\n",
        }
    )
    assert b"set_keras_session" not in files["net.py"]
    assert b"import keras\nset_keras_session_npu_config()\nimport net\n" in files["job.py"]


def test_a_half_done_port_is_finished(port):
    code = f"{STAR}c = NPURunConfig()\ntf.estimator.Estimator(f, config=c)"
    assert port(code) == ("c = NPURunConfig()\nNPUEstimator(f, config=c)", [])


def test_the_new_code_uses_only_names_of_npu_init():
    files = Path(convert_package.__file__).parent.rglob("*.py")
    sources = (path.read_text() for path in files if path.name != "eager.py")  # For npu_device.
    names = {name for text in sources for name in re.findall(r"\$(\w{2,})", text)}
    assert names - set(npu_bridge.npu_init.__all__) == {"atexit", "name"}
