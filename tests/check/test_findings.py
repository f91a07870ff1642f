"""Each kind of finding, and what it suggests."""

import json
import re
from pathlib import Path

import pytest

from npu_bridge.check.report.findings import Report
from npu_bridge.check.report.kinds import KINDS
from tests.acl.calls import start_afresh
from tests.check.cases import CASES, MIXED


@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_found_at_its_line_and_the_mended_script_is_clean(check, case):
    kind, grade, script, faulty, sound = CASES[case]
    report = check(script.replace("@", faulty))
    assert [(found.kind, found.grade) for found in report.findings] == [(kind, grade)]
    assert bool(report.failures("error")) == (grade == "error")
    if "# here" in script:
        file, line = report.findings[0].source_line
        assert Path(file).read_text().splitlines()[line - 1].endswith("# here")
    assert report.ok == (grade != "error")
    assert Report.from_json(report.to_json()) == report

    mended = check(script.replace("@", sound))
    assert mended.findings == []
    assert mended.training_steps + mended.inference_steps >= 3


TESTED_ELSEWHERE = {
    *("device-loop", "chip", "newer-op"),
    *("ranks-drift", "ranks-same-data"),
    *("ranks-differ", "stock-estimator", "misspelt-entry", "no-import", "remapping"),
    *("not-reached", "time-limit", "check-crashed"),
}


def test_each_kind_has_a_source_a_case_and_a_row_in_the_manual(request):
    manual = (request.config.rootpath / "docs/check.md").read_text(encoding="utf-8")
    assert {case[0] for case in CASES.values()} | TESTED_ELSEWHERE == set(KINDS)
    assert [kind for kind in KINDS if f"`{kind}`" not in manual] == []


@pytest.mark.parametrize("case", ["cancellation", "variance by squares, in a loop", "flushed"])
def test_the_suggested_file_mends_lost_digits(check, case):
    script = CASES[case][2].replace("@", CASES[case][3])
    Path("list.json").write_text(json.dumps(check(script).mixlist))
    assert check(script.replace(MIXED, f"{MIXED}, modify_mixlist='list.json'")).findings == []


def test_the_suggested_loss_scale_keeps_the_gradients(check):
    script = CASES["vanishing"][2]
    (finding,) = check(script.replace("@", "sgd")).findings
    scale = re.search(r"A loss scale of (\d+)", finding.remedy)[1]
    scaled = f"NPULossScaleOptimizer(sgd, FixedLossScaleManager({scale}))"
    assert check(script.replace("@", scaled)).findings == []


def test_an_overflow_before_moving_statistics_is_a_warning(check):
    script = CASES["moving statistics"][2].replace("@", CASES["moving statistics"][3])
    report = check(script.replace("(DATA), 4)", "(DATA), 4) * 1e3 * 1e3"))
    grades = {finding.kind: finding.grade for finding in report.findings}
    assert grades == {"overflow": "error", "skipped-step-state": "warning"}


@pytest.mark.parametrize(("offset", "expected"), [(12, [("overflow", "y")]), (2, [])])
def test_a_converted_model_is_checked_in_float16(check, request, offset, expected):
    start_afresh()
    request.addfinalizer(start_afresh)
    script = """
        import acl
        x = tf.placeholder(tf.float32, [1, 1], "x")
        tf.exp(tf.matmul(x, [[1.0]]) + @, name="y")
        tf.io.write_graph(tf.get_default_graph(), ".", "m.pb", as_text=False)
        acl.init(), acl.rt.set_device(0)
        try:
            model, _ = acl.mdl.load_from_file("m.pb")
            sets = acl.mdl.create_dataset(), acl.mdl.create_dataset()
            for each in sets:
                address, _ = acl.rt.malloc(4, 0)
                acl.rt.memset(address, 4, 0, 4)
                acl.mdl.add_dataset_buffer(each, acl.create_data_buffer(address, 4))
            assert acl.mdl.execute(model, *sets) == 0
        finally:
            acl.rt.reset_device(0), acl.finalize()
    """
    report = check(script.replace("@", str(offset)))
    assert [(finding.kind, finding.op) for finding in report.findings] == expected


@pytest.mark.parametrize("mode", ["force_fp16", "allow_mix_precision"])
def test_the_suggested_file_mends_vanishing_gradients(check, mode):
    script = f"train(sgd.minimize(loss_of(tf.constant(DATA)) * 1e-8), precision_mode='{mode}', @)"
    Path("list.json").write_text(json.dumps(check(script.replace("@", "")).mixlist))
    mended = check(script.replace("@", "modify_mixlist='list.json'"))
    assert {finding.kind for finding in mended.findings} <= {"option-conflict"}


def test_the_suggested_file_keeps_what_the_users_own_file_does(check):
    Path("own.json").write_text('{"white-list": {"to-add": ["Square", "Exp"]}}')
    report = check(
        "y = tf.square(tf.layers.dense(tf.constant(DATA) * 1000, 4))\n"
        f"train(y, {MIXED}, modify_mixlist='own.json')"
    )
    assert report.mixlist["black-list"]["to-add"] == ["Square"]
    assert report.mixlist["white-list"]["to-add"] == ["Exp"]


def test_a_bias_that_has_no_gradient_does_not_count_as_vanishing(check):
    report = check("""
        x = tf.layers.batch_normalization(tf.layers.dense(tf.constant(DATA), 4), training=True)
        train(sgd.minimize(loss_of(x) * 1e-2), precision_mode="force_fp16")
    """)
    assert report.findings == []


def test_keras_is_checked_and_stopped(check):
    report = check("""
        tf.keras.backend.set_session(tf.Session(config=config_of(precision_mode="force_fp16")))
        try:
            model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[4])])
            model.compile("sgd", "mse")
            model.fit(DATA * 1000, DATA[:, 0], epochs=1000000, verbose=0)
        finally:
            tf.keras.backend.set_session(None)
    """)
    assert report.training_steps == 3
    assert [finding.kind for finding in report.findings] == ["overflow"]


def test_memory_counts_activations_against_the_device(check):
    script = "train(sgd.minimize(loss_of(tf.tile(DATA, [4096, 1]))), graph_memory_max_size='@')"
    small, large = (check(script.replace("@", size)) for size in ("65536", "1073741824"))
    assert [finding.kind for finding in small.findings] == ["memory"]
    assert large.findings == []
    assert 8 * 4096 * 4 * 4 < large.memory_needed < large.memory_capacity


def test_a_finished_job_is_not_clean(check):
    job = "NPUEstimator(model_fn, 'out', NPURunConfig()).train(batches, max_steps=2)"
    assert check(job, keeps_folders=True).findings == []
    report = check(job + ".evaluate(batches, 4)")
    assert [(found.kind, found.grade) for found in report.findings] == [("not-trained", "error")]
