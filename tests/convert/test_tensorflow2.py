"""Scripts for TensorFlow 2 go to npu_device, and never get TensorFlow 1's import."""

from pathlib import Path

import pytest

from npu_bridge import cli

OPEN = b"npu_device.open().as_default()"
PLAIN_KERAS = "import tensorflow as tf\ntf.keras.Sequential().fit(x)\n"


@pytest.mark.parametrize(
    "line",
    [
        "tf.random.set_seed(0)",
        "tf.optimizers.Adam()",
        "step = tf.function(len)",
        "tf.GradientTape()",
        "tf.ones([]).numpy()",
        "import tensorflow_addons",
        "import tensorflow.compat.v1 as tf1; tf.nn.gelu(x)",
    ],
)
def test_a_script_for_tensorflow_2_opens_the_device(convert, line):
    ported, items = convert({"a.py": f"{PLAIN_KERAS}{line}\n"})
    assert ported["a.py"].startswith(b"import npu_device\nimport tensorflow as tf\n" + OPEN)
    assert b"npu_init" not in ported["a.py"]
    assert items == []


def test_only_the_script_opens_the_device_and_before_its_own_modules(convert):
    model = b"import tensorflow as tf\nnet = tf.keras.Sequential()\n"
    ported, items = convert(
        {
            "train.py": "import os\nimport steps\n",
            "steps.py": "import tensorflow as tf, model\nstep = tf.function(model.net)\n",
            "model.py": model,
            "unused.py": PLAIN_KERAS,
            "book.ipynb": '["import tensorflow"]',
        }
    )
    assert ported["train.py"] == b"import os\nimport npu_device\n" + OPEN + b"\nimport steps\n"
    assert ported["model.py"] == model
    assert OPEN in ported["unused.py"]
    assert OPEN.decode() in items[0]["remedy"]


def test_each_script_of_a_project_keeps_its_dialect(convert):
    shared = b"import tensorflow as tf\n"
    ported, _ = convert(
        {
            "old.py": "import tensorflow as tf, shared\ntf.Session()\n",
            "new.py": "import tensorflow as tf, shared\ntf.random.set_seed(0)\n",
            "shared.py": shared,
        }
    )
    assert b"npu_init" in ported["old.py"]
    assert OPEN in ported["new.py"]
    assert ported["shared.py"] == shared


@pytest.mark.parametrize("more", ["", "tf.placeholder(t); tf.random.set_seed(0)"])
def test_a_guess_is_listed_and_the_flag_overrides_it(convert, capsys, more):
    ported, items = convert({"a.py": PLAIN_KERAS + more})
    assert b"npu_init" in ported["a.py"]
    assert ["--tensorflow 2" in item["remedy"] for item in items] == [True]
    assert cli.main(["convert", "source", "-o", "second", "--tensorflow", "2"]) == 0
    assert OPEN in Path("second/a.py").read_bytes()
    assert "0 places" in capsys.readouterr().out


def test_an_estimator_goes_through_compat_and_keeps_its_tf(convert):
    source = """\
        import tensorflow as tf
        tf.random.set_seed(1)
        tf.estimator.Estimator(model_fn).train(data)
    """
    ported, items = convert({"a.py": source})
    assert ported["a.py"].splitlines()[:6] == [
        b"import npu_device",
        b"from npu_device.compat.v1.estimator.npu.npu_config import NPURunConfig",
        b"from npu_device.compat.v1.estimator.npu.npu_estimator import NPUEstimator",
        b"import tensorflow as tf",
        b"npu_device.compat.enable_v1()",
        b"tf.random.set_seed(1)",
    ]
    assert b"NPUEstimator(model_fn, config=NPURunConfig(" in ported["a.py"]
    assert ["TensorFlow 2" in item["message"] for item in items] == [True]


def test_horovod_becomes_the_adapters_collectives(convert):
    source = """\
        import tensorflow as tf
        import horovod.tensorflow as hvd
        hvd.init()
        def step():
            with tf.GradientTape() as tape:
                loss = model(hvd.rank(), hvd.size(), hvd.local_rank())
            tape = hvd.DistributedGradientTape(tape)
            gradients = tape.gradient(loss, weights)
            hvd.broadcast_variables(weights, root_rank=0)
            return hvd.allreduce(loss, op=hvd.Sum), hvd.DistributedOptimizer(adam)
    """
    ported, items = convert({"a.py": source})
    assert ported["a.py"].decode().splitlines() == [
        "import npu_device",
        "import os",
        "import tensorflow as tf",
        OPEN.decode(),
        "def step():",
        "    with tf.GradientTape() as tape:",
        "        loss = model(npu_device.open().worker_id, npu_device.open().workers_num, "
        'int(os.getenv("ASCEND_DEVICE_ID", "0")))',
        '    gradients = npu_device.distribute.all_reduce(tape.gradient(loss, weights), "mean")',
        "    npu_device.distribute.broadcast(list(weights), 0)",
        '    return npu_device.distribute.all_reduce(loss, reduction="sum"), '
        "npu_device.distribute.npu_distributed_keras_optimizer_wrapper(adam)",
    ]
    assert items == []


@pytest.mark.parametrize(
    "rest",
    [
        "if many:\n    tape = hvd.DistributedGradientTape(tape)\ntape.gradient(y, x)",
        "tape = hvd.DistributedGradientTape(tape)\nadam.minimize(y, x, tape=tape)",
    ],
)
def test_a_tape_whose_uses_are_not_known_is_listed(convert, rest):
    start = "import tensorflow as tf\nimport horovod.tensorflow as hvd\ntape = tf.GradientTape()\n"
    ported, (item,) = convert({"a.py": start + rest})
    assert ported["a.py"].endswith(rest.encode())
    assert b"import horovod" in ported["a.py"]
    assert "npu_device.distribute" in item["remedy"]


def test_keras_settings_are_ported_or_listed_in_their_own_dialect(convert):
    source = """\
        import tensorflow as tf
        one = tf.distribute.MirroredStrategy(["GPU:0", "GPU:1"])
        many = tf.distribute.MultiWorkerMirroredStrategy()
        tf.keras.mixed_precision.set_global_policy("mixed_float16")
        scaled = tf.keras.mixed_precision.LossScaleOptimizer(adam, dynamic=False, initial_scale=8)
        model.compile(scaled, run_eagerly=True)
        model.compile(scaled, run_eagerly=False, steps_per_execution=4)
        tf.compat.v1.Session()
        data.batch(8)
    """
    ported, items = convert({"a.py": source})
    assert b"one = tf.distribute.get_strategy()\n" in ported["a.py"]
    assert b"npu_device.train.optimizer.NpuLossScaleOptimizer(adam, dynamic=F" in ported["a.py"]
    assert [item["line"] for item in items] == [2, 3, 4, 6, 7, 8, 9]
    remedies = " ".join(item["remedy"] for item in items)
    assert not any(old in remedies for old in ("NPULoss", "NPUDistributed", "dynamic_input"))
