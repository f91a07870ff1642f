import csv
import itertools
import json

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge import engine
from npu_bridge.base import profile_files
from npu_bridge.distributed import collectives
from npu_bridge.engine.observers.profiling import attribution, phases, profiler
from npu_bridge.options import ProfilingConfig
from tests.support import ENCLOSURES, batches, device_session, npu_estimator, regressor

pytestmark = pytest.mark.usefixtures("graph")


def profiling(path, precision_mode="must_keep_origin_dtype", **settings):
    text = json.dumps({"output": str(path), **settings})
    return device_session(
        profiling_mode=True, profiling_options=text, precision_mode=precision_mode
    )


def train(session, steps=3):
    x, y = tf.data.make_one_shot_iterator(batches()()).get_next()
    tf.train.get_or_create_global_step()
    step = regressor()(x, y, "train").train_op
    with session:
        session.run(tf.global_variables_initializer())
        for _ in range(steps):
            session.run(step)


def profiles_in(path):
    return [profile_files.read_summary(file) for file in sorted(path.glob("*/profile.json"))]


@pytest.mark.parametrize("precision_mode", ["must_keep_origin_dtype", "force_fp16"])
def test_ops_have_the_users_names_and_their_phases(tmp_path, precision_mode, warnings_logged):
    train(profiling(tmp_path / "new/out", precision_mode))
    (folder,) = (tmp_path / "new/out").iterdir()
    assert any(str(folder) in message and "CPU" in message for message in warnings_logged)
    with (folder / "ops.csv").open(newline="") as file:
        ops = {r["name"]: (r["type"], r["phase"], r["calls"]) for r in csv.DictReader(file)}
    assert ops["IteratorGetNext"] == ("IteratorGetNext", "data_wait", "3")
    assert ops["head/MatMul"] == ("MatMul", "forward", "3")
    assert ops["gradients/head/MatMul_grad/MatMul_1"] == ("MatMul", "backward", "3")
    assert ops["Adam/update_head/kernel/ApplyAdam"] == ("ApplyAdam", "update", "3")
    assert not any("_npu_" in name for name in ops)

    (result,) = profiles_in(folder.parent)
    assert [row.step for row in result.steps] == [0, 1, 2]
    for row in result.steps:
        assert sum(row.parts().values()) == pytest.approx(row.total_us, abs=0.01)
        assert min(row.data_wait_us, row.forward_us, row.backward_us, row.update_us) > 0
    bars = sorted(
        profile_files.read_trace(folder / "trace.json"), key=lambda b: (b.lane, b.start_us)
    )
    for first, second in itertools.pairwise(bars):
        assert first.lane < second.lane or first.start_us + first.duration_us < second.start_us + 1


def test_a_lowered_op_with_several_results_is_one_call(tmp_path):
    x = tf.placeholder(tf.float32, [2, 2, 2, 1])
    result = tf.nn.fused_batch_norm(x, [1.0], [0.0], name="norm")[0] * x
    with profiling(tmp_path, "force_fp16") as session:
        session.run(result, {x: [[[[1], [2]]] * 2] * 2})
    assert [row.calls for row in profiles_in(tmp_path)[0].ops if row.name == "norm"] == [1]


def test_a_tagged_op_is_a_collective():
    total = collectives.allreduce(tf.constant(1.0), "sum")
    with device_session() as session:
        session.run(total)
        owners = attribution.UserOps()
        owners.learn(engine.device_session(session).device_graph)
        assert owners.of(total.op.name, "Identity").phase == "collectives"


def test_each_session_of_an_estimator_counts_its_steps_and_nothing_else(tmp_path):
    config = ProfilingConfig(True, json.dumps({"output": str(tmp_path / "out")}))
    estimator = npu_estimator(tmp_path / "model", iterations_per_loop=4, profiling_config=config)
    estimator.train(batches(), steps=8).evaluate(batches(3))
    results = profiles_in(tmp_path / "out")
    assert [(result.step_count, len(result.steps)) for result in results] == [(8, 8), (3, 3)]
    assert [result.modes for result in results] == [{"training": 8}, {"evaluation": 3}]
    for result in results:
        (read,) = (op for op in result.ops if op.type == "IteratorGetNext")
        assert (read.calls, read.warm_up_calls) == (result.step_count, 1)
        assert 0 < read.warm_up_us < read.total_us


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ({"task_trace": "on"}, {"ops.csv", "trace.json"}),
        ({"training_trace": "on", "fp_point": "", "bp_point": ""}, {"steps.csv"}),
        ({"task_trace": "off"}, {"steps.csv"}),
        ({"task_trace": "off", "training_trace": "off"}, set()),
    ],
)
def test_the_switches_choose_the_files(tmp_path, settings, files):
    x = tf.placeholder(tf.float32)
    with profiling(tmp_path, **settings) as session:
        session.run(x * 2, {x: 1})
    assert {file.name for file in tmp_path.glob("*/*")} == files | {"profile.json"}


def test_the_points_move_the_borders_of_the_phases(tmp_path):
    # With these points, all before the product is waiting and all after it is the update.
    point = "head/MatMul"
    train(profiling(tmp_path, fp_point=point, bp_point=f"{point}:0"))
    (result,) = profiles_in(tmp_path)
    (product,) = (row for row in result.ops if row.name == point)
    between = sum(row.forward_us + row.backward_us for row in result.steps)
    assert 0 < between <= product.total_us + 0.1


def test_an_unknown_point_warns(tmp_path, warnings_logged):
    train(profiling(tmp_path, bp_point="gradients/AddN_70"), 1)
    assert any("'gradients/AddN_70' is no op" in message for message in warnings_logged)
    assert profiles_in(tmp_path)[0].steps[0].backward_us > 0


def test_a_long_run_is_counted_but_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(profiler, "MAX_TRACED_STEPS", 5)
    monkeypatch.setattr(profiler, "MAX_TIMELINE_SLICES", 20)
    train(profiling(tmp_path), 12)
    (result,) = profiles_in(tmp_path)
    assert (result.step_count, result.traced_steps, len(result.steps)) == (12, 5, 5)
    assert result.total_us > sum(row.total_us for row in result.steps)
    assert len(profile_files.read_trace(next(tmp_path.glob("*/trace.json")))) == 20


def test_a_script_gets_the_trace_that_it_asks_for_and_no_other(tmp_path):
    x = tf.placeholder(tf.float32)
    result, asked, unasked = x * 2, tf.RunMetadata(), tf.RunMetadata()
    with profiling(tmp_path) as session:
        session.run(result, {x: 1}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), asked)
        session.run(result, {x: 1}, run_metadata=unasked)
    assert asked.step_stats.dev_stats and not unasked.step_stats.dev_stats
    assert [row.calls for row in profiles_in(tmp_path)[0].ops if row.name == "mul"] == [2]


def test_a_folder_that_cannot_be_made_warns(tmp_path, warnings_logged):
    (tmp_path / "file").touch()
    train(profiling(tmp_path / "file/out"))
    assert sum("profile cannot be written" in message for message in warnings_logged) == 1


def test_a_script_that_dies_with_its_session_open_leaves_its_profile(tmp_path, run_python):
    script = """
        import os, threading
        from npu_bridge.npu_init import *
        import tensorflow as tf
        config = tf.ConfigProto()
        entry = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
        entry.parameter_map["profiling_mode"].b = True
        session, x = tf.Session(config=config), tf.placeholder(tf.float32)
        threading.Thread(target=lambda _: threading.Event().wait(), args=[session], daemon=True).start()
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        for _ in range(3):
            session.run(x * 2, {x: 1})
        raise KeyError("the script's own")
    """  # noqa: E501
    assert "the script's own" in run_python(script, check=False).stderr
    assert profiles_in(tmp_path)[0].step_count == 3


def test_ops_that_run_at_once_share_the_time():
    spans = [("data_wait", 0, 10), ("backward", 20, 60), ("update", 40, 70)]
    assert list(phases.divide(spans).values()) == [10, 0, 30, 20, 0]
    assert list(phases.divide(phases.between_points(spans, 25, 30)).values()) == [15, 0, 5, 40, 0]


MOMENTS = st.integers(0, 50)


@given(
    st.lists(st.tuples(st.sampled_from(profile_files.PHASES), MOMENTS, MOMENTS)),
    st.none() | MOMENTS,
    st.none() | MOMENTS,
)
def test_the_phases_add_up_to_the_busy_time(pieces, first, last):
    spans = [(phase, start, start + length) for phase, start, length in pieces]
    busy = {moment for _, start, end in spans for moment in range(start, end)}
    times = phases.divide(phases.between_points(spans, first, last))
    assert sum(times.values()) == pytest.approx(len(busy))


@pytest.mark.parametrize("precision_mode", ["must_keep_origin_dtype", "force_fp16"])
@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_the_inside_of_anything_is_profiled_like_other_ops(tmp_path, enclosure, precision_mode):
    x, weight = tf.placeholder(tf.float32, [1, 1]), tf.Variable([[2.0]], use_resource=True)
    result = ENCLOSURES[enclosure](lambda y: tf.matmul(y, weight, name="product") * 2, x)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(result**2)
    with profiling(tmp_path, precision_mode) as session:
        session.run(weight.initializer)
        for _ in range(3):
            session.run(step, {x: [[1]]})
    rows = [row for row in profiles_in(tmp_path)[0].ops if row.type == "MatMul"]
    assert {(row.phase, row.calls) for row in rows} == {("backward", 3), ("forward", 3)}
    assert all("/product" in row.name and "_npu_" not in row.name for row in rows)
