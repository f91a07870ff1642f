import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.ops import apply_adam_w, native
from tests.ops.support import (
    SETTINGS,
    TYPES,
    assert_same,
    each_backend,
    each_kind,
    each_type,
    needs_native,
    random_operands,
    reference,
    using,
)

THRESHOLD = {tf.float32: 2.0**-13, tf.float16: 2.0**-10, tf.bfloat16: 2.0**-7}


def assert_accurate(y, exact, dtype, leave_out_below=1e-4):
    golden = exact.astype(dtype.as_numpy_dtype).astype(np.float64)
    error = np.abs(np.asarray(y, np.float64) - golden) / (np.abs(golden) + 1e-7)
    assert error.mean() < THRESHOLD[dtype]
    assert error[np.abs(golden) >= leave_out_below].max() < 10 * THRESHOLD[dtype]


def in_place(var, grad, m, v, **settings):
    """The new var, m and v, by way of eager variables."""
    var, m, v = (tf.Variable(x, use_resource=True) for x in (var, m, v))
    assert_same(apply_adam_w(var, grad, m, v, **settings), var.numpy())
    return var.numpy(), m.numpy(), v.numpy()


@each_backend
def test_published_example(eager, backend):
    var, grad, _, _ = random_operands((1024, 1024))
    zeros = np.zeros_like(var)
    with using(backend):
        y = apply_adam_w(var, grad, zeros, zeros, 0.001, 0.9, 0.999, 0.01)
    exact = reference(var, grad, zeros, zeros, **SETTINGS)[0]
    assert_accurate(y, exact, tf.float32, leave_out_below=0)


@each_backend
@each_type
@pytest.mark.parametrize(("step", "beta2"), [(1, 0.999), (7, 1 - 1e-9), (10**10, 0.5)])
def test_accuracy_in_place(eager, backend, dtype, step, beta2):
    operands = random_operands((331, 317), dtype)
    settings = SETTINGS | {"lr": 0.1, "step": step, "beta2": beta2}
    with using(backend):
        results = in_place(*operands, **settings)
    for result, exact in zip(results, reference(*operands, **settings), strict=True):
        assert_accurate(result, exact, dtype)


@needs_native
@given(
    shape=st.lists(st.integers(0, 4), max_size=8) | st.tuples(st.integers(0, 70)),
    dtype=st.sampled_from(TYPES),
    seed=st.integers(0, 1000),
    settings=st.fixed_dictionaries(
        {
            "lr": st.floats(0, 10),
            "beta1": st.floats(0, 1, exclude_max=True),
            "beta2": st.floats(0, 1, exclude_max=True),
            "weight_decay": st.floats(0, 1),
            "epsilon": st.floats(0, 1),
            "maximize": st.booleans(),
            "step": st.integers(1, 10**6),
        }
    ),
)
def test_every_backend_gives_the_same_values(shape, dtype, seed, settings):
    operands = random_operands(shape, dtype, seed)
    with eager_mode():
        with using("standard"):
            expected = in_place(*operands, **settings)
        for variant in native.variants():
            with using(variant):
                assert_same(apply_adam_w(*operands, **settings), expected[0])
                for pair in zip(in_place(*operands, **settings), expected, strict=True):
                    assert_same(*pair)


@needs_native
@pytest.mark.parametrize("dtype", TYPES[1:], ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("variant", native.variants())
def test_every_16_bit_value_is_converted_as_tensorflow_does(eager, variant, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    settings = {"lr": -0.5, "beta1": 0.5, "beta2": 0.75, "weight_decay": 1.0}  # These make ties.
    for operands in (every, every[::-1], every, every), (every, *[np.zeros_like(every)] * 3):
        with using("standard"):
            expected = in_place(*operands, **settings)
        with using(variant), np.errstate(invalid="ignore"):
            for pair in zip(in_place(*operands, **settings), expected, strict=True):
                assert_same(*pair)


@each_backend
@each_type
def test_inf_and_nan_reach_their_own_element_only(eager, backend, dtype):
    operands = random_operands((9,), dtype)
    for i, operand in enumerate(operands):
        operand[2 * i : 2 * i + 2] = np.nan, np.inf
    with using(backend), np.errstate(invalid="ignore"):
        y = np.asarray(apply_adam_w(*operands, **SETTINGS), np.float64)
        exact = reference(*operands, **SETTINGS)[0]
    assert np.isnan(y[:8:2]).all()
    np.testing.assert_allclose(y, exact, rtol=THRESHOLD[dtype], equal_nan=True)


@each_backend
def test_tensors_and_arrays_are_not_changed(eager, backend):
    arrays = random_operands((40,))
    tensors = [tf.constant(x) for x in random_operands((40,))]
    with using(backend):
        assert_same(apply_adam_w(*arrays, **SETTINGS), apply_adam_w(*tensors, **SETTINGS))
    for array, tensor, original in zip(arrays, tensors, random_operands((40,)), strict=True):
        assert_same(array, original)
        assert_same(tensor, original)


def test_maximize_adds_the_whole_update(eager):
    operands = random_operands((40,))
    exact = reference(*operands, **SETTINGS | {"lr": -1e-3})[0]
    np.testing.assert_allclose(apply_adam_w(*operands, **SETTINGS, maximize=True), exact, 1e-6)


@each_backend
@pytest.mark.parametrize("copy_on_read", [False, True])
def test_an_earlier_read_keeps_its_value(eager, backend, copy_on_read):
    start, grad, m, v = random_operands((100_000,))
    expected = np.array(apply_adam_w(start, grad, m, v, **SETTINGS))
    variables = [tf.Variable(x, use_resource=True) for x in (start, m, v)]
    if copy_on_read:
        for variable in variables:
            variable.sparse_read([0])
    reads = [variable.read_value() for variable in variables]
    originals = [x.copy() for x in (start, m, v)]
    with using(backend):
        apply_adam_w(variables[0], grad, *variables[1:], **SETTINGS)
    assert_same(variables[0].numpy(), expected)
    for read, original in zip(reads, originals, strict=True):
        assert_same(read, original)


@needs_native
@pytest.mark.parametrize("copy_on_read", [False, True])
def test_the_kernel_allocates_nothing_in_place(copy_on_read):
    with tf.Graph().as_default(), tf.Session() as session:
        var, m, v = (tf.Variable(tf.random.uniform([50_000]), use_resource=True) for _ in "123")
        y = apply_adam_w(var, tf.ones([50_000]), m, v, **SETTINGS)
        session.run(tf.global_variables_initializer())
        if copy_on_read:
            session.run(var.sparse_read([0]))
        trace = tf.RunMetadata()
        session.run(y.op, options=tf.RunOptions(trace_level="FULL_TRACE"), run_metadata=trace)
    stats = [node for device in trace.step_stats.dev_stats for node in device.node_stats]
    (kernel,) = (node for node in stats if "AdamW" in node.node_name)
    assert sum(memory.total_bytes for memory in kernel.memory) == 0


@each_backend
@each_kind
def test_v1_graph(backend, resource):
    var, grad, m, v = random_operands((5, 7))
    with tf.Graph().as_default() as graph, using(backend), tf.Session() as session:
        variables = [tf.Variable(x, use_resource=resource) for x in (var, m, v)]
        step = tf.placeholder(tf.int32, [])
        y = apply_adam_w(variables[0], grad, *variables[1:], **SETTINGS, step=step)
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(y, {step: 1})
        session.run(tf.global_variables_initializer())
        for number in (1, 2, 3):
            var, m, v = reference(var, grad, m, v, **SETTINGS, step=number)
            np.testing.assert_allclose(session.run(y, {step: number}), var, atol=1e-6)
        np.testing.assert_allclose(session.run(variables), [var, m, v], atol=1e-6)
    assert any("AdamW" in op.type for op in graph.get_operations()) == (backend != "standard")


@each_backend
@pytest.mark.parametrize("jit_compile", [False, True])
def test_tf_function(eager, backend, jit_compile):
    var, grad, m, v = random_operands((33,))
    variables = [tf.Variable(x, use_resource=True) for x in (var, m, v)]

    @tf.function(jit_compile=jit_compile, autograph=False)
    def two_steps(grad):
        for step in (1, 2):
            apply_adam_w(variables[0], grad, *variables[1:], **SETTINGS, step=step)

    with using(backend):
        two_steps(grad)
    for step in (1, 2):
        var, m, v = reference(var, grad, m, v, **SETTINGS, step=step)
    np.testing.assert_allclose([x.numpy() for x in variables], [var, m, v], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"grad": np.ones(1, np.float32)}, ValueError, r"grad .* shape of var, \(3,\), got \(1,\)"),
        ({"grad": np.ones(3)}, TypeError, "grad must have the type of var, float32, got float64"),
        ({"m": np.ones(3, np.float32)}, TypeError, "got a resource variable, a tensor and a"),
        ({"beta1": 1.0}, ValueError, r"beta1 must be in \[0, 1\), got 1.0"),
        ({"beta2": -0.1}, ValueError, r"beta2 must be in \[0, 1\), got -0.1"),
        ({"beta2": np.nan}, ValueError, "beta2 .* got nan"),
        ({"step": 0}, ValueError, "step must be at least 1, got 0"),
        ({"step": 1.5}, TypeError, "step must be an integer, got 1.5"),
        ({"lr": "0.1"}, TypeError, "lr must be a number, got '0.1'"),
        ({"lr": np.ones(2)}, ValueError, r"lr must be a scalar, got shape \(2,\)"),
        ({"maximize": "no"}, TypeError, "maximize must be True or False, got 'no'"),
    ],
)
def test_bad_arguments_change_nothing(eager, change, error, message):
    variables = {name: tf.Variable([1.0] * 3, use_resource=True) for name in ("var", "m", "v")}
    with pytest.raises(error, match=message):
        apply_adam_w(**variables | {"grad": [1.0] * 3} | SETTINGS | change)
    assert all((variable.numpy() == 1).all() for variable in variables.values())


def test_bad_operands(eager):
    with pytest.raises(TypeError, match="var must be float32, float16 or bfloat16, got float64"):
        apply_adam_w(*np.ones((4, 3)), **SETTINGS)
    var, slot = (tf.Variable(1.0, use_resource=True) for _ in "12")
    with pytest.raises(ValueError, match="more than once"):
        apply_adam_w(var, 1.0, slot, slot, **SETTINGS)


@each_backend
@each_kind
def test_bad_values_found_at_run_time_change_nothing(backend, resource):
    with tf.Graph().as_default(), using(backend), tf.Session() as session:
        var, m, v = (tf.Variable([1.0] * 3, use_resource=resource) for _ in "123")
        grad, beta = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
        step = tf.placeholder(tf.int64)
        y = apply_adam_w(var, grad, m, v, 0.1, 0.9, beta, 0.1, step=step)
        session.run(tf.global_variables_initializer())
        for bad, message in [
            ({grad: [2.0]}, "grad must have the shape of var"),
            ({grad: [[2.0]] * 3}, "grad must have the shape of var"),
            ({beta: 1.0}, r"beta2 must be in \[0, 1\)"),
            ({step: 0}, "step must be at least 1"),
        ]:
            with pytest.raises(tf.errors.InvalidArgumentError, match=message):
                session.run(y, {grad: [2.0] * 3, beta: 0.5, step: 1} | bad)
        assert (np.array(session.run([var, m, v])) == 1).all()


@needs_native
@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda first: first, "more than once"),
        (lambda first: tf.Variable([1.0], use_resource=True), "must have the shape of var"),
        (lambda first: tf.Variable(np.ones(2), use_resource=True), "var must have type float"),
    ],
)
def test_the_kernel_checks_the_whole_list_before_it_writes(eager, second, message):
    first, *slots = (tf.Variable([1.0, 1.0], use_resource=True) for _ in range(5))
    variables = [first, second(first), *slots]
    handles = [variable.handle for variable in variables]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        native.ops_or_warn().npu_resource_apply_adam_w(
            *(handles[:2], handles[2:4], handles[4:], [tf.fill([2], 3.0)] * 2),
            *(0.1, 0.9, 0.9, 0.1, 0.1, 1),
            S=tf.float32,
            decays=[True, True],
            negate_gradient=False,
        )
    assert all((variable.numpy() == 1).all() for variable in variables)
