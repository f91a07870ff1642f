"""How names are found: by attribute, by import statement, lazily, or not at all."""

import importlib
import sys

import pytest
import tensorflow as tf


@pytest.mark.parametrize("name", dir(tf.contrib))
def test_every_declared_path_imports_and_is_the_attribute_of_its_parent(name):
    source = importlib.import_module(f"npu_bridge.compat.tf1.contrib.{name}")
    top = importlib.import_module(f"tensorflow.contrib.{name}")
    assert top is getattr(tf.contrib, name)
    for path in getattr(source, "SUBMODULES", {}):
        module = importlib.import_module(f"{top.__name__}.{path}")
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
