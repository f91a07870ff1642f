"""How names are found: by attribute, by import statement, lazily, or not at all."""

import fnmatch
import importlib
import math
import pkgutil
import pydoc
import sys

import pytest
import tensorflow as tf

from npu_bridge.compat.tf1 import contrib, contrib_names


def test_every_module_of_1_15_imports_with_all_its_names():
    for path in contrib_names.modules():
        module = importlib.import_module(path)
        assert [name for name in contrib_names.entries(path) if not hasattr(module, name)] == []


def test_a_lacking_name_raises_only_when_called_and_says_what_to_use():
    from tensorflow.contrib.learn import DNNClassifier
    from tensorflow.contrib.learn.python.learn.estimators import dnn

    class Own(DNNClassifier):
        pass

    assert dnn.DNNClassifier is DNNClassifier
    for called in (DNNClassifier, Own):
        with pytest.raises(NotImplementedError, match=r"learn.DNNClassifier\. Use tf\.estimator"):
            called([10])


def test_a_name_that_contrib_only_passed_on_is_the_core_one():
    assert tf.contrib.signal.stft is tf.signal.stft


def test_the_adaptive_solver_has_the_gradient_of_the_true_solution(graph):
    rate = tf.constant(-0.7, tf.float64)
    end = tf.contrib.integrate.odeint(lambda y, t: rate * y, tf.ones([], tf.float64), [0.0, 2.0])[
        -1
    ]
    with tf.Session() as session:
        value, (slope,) = session.run([end, tf.gradients(end, rate)])
    assert (value, slope) == pytest.approx((math.exp(-1.4), 2 * math.exp(-1.4)), 1e-5)


def test_tensorrt_gives_the_part_of_the_graph_that_is_needed(graph):
    x = tf.placeholder(tf.float32, name="x")
    tf.exp(x, "wanted"), tf.log(x, "other")
    pruned = tf.contrib.tensorrt.create_inference_graph(graph.as_graph_def(), ["wanted:0"], 8)
    assert [node.name for node in pruned.node] == ["x", "wanted"]


def test_the_eager_profiler_saves_a_trace(tmp_path):
    from tensorflow.python.eager import profiler

    profiler.start()
    profiler.save(tmp_path, profiler.stop())
    (trace,) = tmp_path.glob("plugins/profile/*/*.pb")
    assert trace.stat().st_size


def matching(pattern):
    if "*" not in pattern:
        return [pattern]
    listed = fnmatch.filter(contrib_names.modules(), pattern)
    paths = [path for path in listed if sys.modules[path].__all__]
    assert paths
    return paths


@pytest.mark.parametrize(
    ("path", "source", "name"),
    [
        ("layers.python.layers.utils", "tf_slim.layers.utils", "collect_named_outputs"),
        ("slim.python.slim.nets.vgg", "tf_slim.nets.vgg", "vgg_16"),
        ("slim.python.slim.data.tfexample_decoder", "tf_slim.data.tfexample_decoder", "Image"),
        ("tpu.python.tpu.tpu_function", "tensorflow.python.tpu.tpu_function", "get_tpu_context"),
        ("rnn.python.ops.core_rnn_cell", "tensorflow.contrib.rnn", "BasicLSTMCell"),
        ("opt.python.training.nadam_optimizer", "tensorflow.contrib.opt", "NadamOptimizer"),
    ],
)
def test_a_deep_path_has_the_names_of_its_source(path, source, name):
    found = getattr(importlib.import_module(f"tensorflow.contrib.{path}"), name)
    assert found is getattr(importlib.import_module(source), name)
    assert not isinstance(found, contrib_names.NotProvided)


def test_a_star_import_binds_no_helper_of_ours():
    scope = {}
    exec("from tensorflow.contrib.rnn import *", scope)
    assert scope.keys() - {"__builtins__"} == contrib_names.entries("tensorflow.contrib.rnn").keys()


@pytest.mark.parametrize("name", [found.name for found in pkgutil.iter_modules(contrib.__path__)])
def test_every_declared_path_imports_and_is_the_attribute_of_its_parent(name):
    source = importlib.import_module(f"npu_bridge.compat.tf1.contrib.{name}")
    top = importlib.import_module(f"tensorflow.contrib.{name}")
    assert top is getattr(tf.contrib, name)
    patterns = [f"{top.__name__}.{path}" for path in getattr(source, "SUBMODULES", {})]
    for path in (path for pattern in patterns for path in matching(pattern)):
        module = importlib.import_module(path)
        parent, _, child = module.__name__.rpartition(".")
        attribute = getattr(sys.modules[parent], child)
        assert attribute is module or attribute is getattr(module, child)
        assert module.__all__


def test_a_function_hides_the_submodule_of_its_name():
    from tensorflow.contrib.framework.python.ops import arg_scope
    from tensorflow.contrib.framework.python.ops.arg_scope import add_arg_scope

    assert arg_scope is tf.contrib.slim.arg_scope
    assert add_arg_scope is tf.contrib.slim.add_arg_scope


def test_a_star_import_binds_the_public_names():
    scope = {}
    exec("from tensorflow.contrib.layers import *", scope)
    assert scope["conv2d"] is tf.contrib.layers.conv2d
    assert not {"SUBMODULES", "tf", "Any", "annotations"} & set(scope)


@pytest.mark.parametrize(
    ("statement", "error", "name"),
    [
        ("tf.contrib.absent", AttributeError, "contrib.absent"),
        ("tf.contrib._view", AttributeError, "contrib._view"),
        ("tf.contrib.opt.Absent", AttributeError, "contrib.opt.Absent"),
        ("import tensorflow.contrib.absent.deeper", ImportError, "contrib.absent"),
        ("from tensorflow.contrib import absent", ImportError, "contrib.absent"),
        ("from tensorflow.contrib.opt.python import absent", ImportError, "opt.python.absent"),
        ("from tensorflow.examples import absent", ImportError, "examples.absent"),
    ],
)
def test_a_missing_name_is_named_with_the_page_to_read(statement, error, name):
    with pytest.raises(error, match=rf"{name}\. See docs/compatibility\.md"):
        exec(statement, {"tf": tf})


def test_modules_load_on_first_use_and_tf_slim_works_by_its_own_name(run_python):
    run_python("""
        import sys
        import tensorflow as tf
        from npu_bridge.compat import tf1

        tf1.enable()
        from tensorflow.contrib.opt.python.training.lars_optimizer import LARSOptimizer
        assert "tf_slim" not in sys.modules

        import tf_slim
        tf_slim.batch_norm(tf.zeros([1, 2, 2, 3]))
        assert tf.contrib.slim.get_model_variables()[0].name == "BatchNorm/beta:0"
    """)


def test_a_vocabulary_that_the_first_release_saved_loads(request):
    saved = request.path.with_name("vocabulary_format_1.pickle")
    processor = tf.contrib.learn.preprocessing.VocabularyProcessor.restore(str(saved))
    assert next(processor.transform(["b a c"])).tolist() == [2, 1, 0]


def test_pydoc_locates_a_function_by_its_dotted_name():
    assert pydoc.locate("tensorflow.add") is tf.add
    assert pydoc.locate("tensorflow.contrib.rnn.GRUCell") is tf.contrib.rnn.GRUCell
