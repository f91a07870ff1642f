import json
import re

LOAD_WITHOUT_THE_PACKAGE = """
    import glob, sys
    import numpy as np
    import tensorflow as tf
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    (export,) = glob.glob("model/export/*")
    model = tf.saved_model.load(export)
    digits = model.signatures["serving_default"](pixels=tf.constant(pixels / 16, "float32"))
    assert np.mean(digits["digit"].numpy() == labels) > 0.95

    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as session:
        prefix = tf.train.latest_checkpoint("model")
        v1.train.import_meta_graph(prefix + ".meta").restore(session, prefix)
        session.run("MakeIterator")
        session.run("IterationOp")
        assert session.run("global_step:0") == 2001
    assert "npu_bridge" not in sys.modules
"""


def test_the_example_learns_on_the_native_op_and_leaves_standard_files(
    run_python, tmp_path, request
):
    source = (request.config.rootpath / "examples/train_digits.py").read_text()
    output = run_python(source, "--model_dir", "model", "--trace").stdout
    assert output.count("loss") == 10
    assert float(re.search(r"held-out digits: ([\d.]+)%", output)[1]) >= 95
    timeline = json.loads(next(tmp_path.glob("model/timeline-*.json")).read_text())
    assert any("AdamW" in event.get("args", {}).get("op", "") for event in timeline["traceEvents"])
    run_python(LOAD_WITHOUT_THE_PACKAGE, env={"TF_USE_LEGACY_KERAS": "0"})
