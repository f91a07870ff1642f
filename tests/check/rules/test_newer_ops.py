import pytest

MODEL = """
    x = tf.placeholder(tf.float32, [8, 4], "x")
    y = tf.identity({output}, "y")
    {unused}
    with session() as sess:
        sess.run(y, {{x: DATA}})
        {write}
"""
PLAIN = "tf.layers.dense(x, 4) + tf.eye(8, tf.shape(x)[1])"
NEWER = "tf.math.erfinv(tf.tanh(tf.layers.dense(x, 4)) / 2)"
IN_FUNCTION = "tf.data.Dataset.from_tensors(x).map(tf.math.erfinv)"
FREEZE = 'tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])'
SAVE = 'tf.train.Saver().save(sess, "saved/model")'
EXPORT = 'tf.saved_model.simple_save(sess, "export", {"x": x}, {"y": y})'


@pytest.mark.parametrize(
    ("output", "unused", "write", "expected"),
    [
        (PLAIN, "", f"{SAVE}; {FREEZE}", []),
        (NEWER, "", "pass", []),
        (NEWER, "", FREEZE, [("warning", "erfinv/Erfinv")]),
        (NEWER, "", EXPORT, [("warning", "erfinv/Erfinv")]),
        (NEWER, "", SAVE, [("note", "erfinv/Erfinv")]),
        (PLAIN, IN_FUNCTION, FREEZE, []),
        (PLAIN, IN_FUNCTION, EXPORT, [("note", "MapDataset")]),
    ],
)
def test_a_newer_op_is_reported_if_a_file_holds_it(check, output, unused, write, expected):
    report = check(MODEL.format(output=output, unused=unused, write=write))

    found = [finding for finding in report.findings if finding.kind == "newer-op"]
    assert not {"script-failed", "check-crashed"} & {finding.kind for finding in report.findings}
    assert [(finding.grade, finding.op) for finding in found] == expected
    assert all("the op Erfinv" in each.message and each.line for each in found)
