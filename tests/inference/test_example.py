import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_served_digits_are_the_estimators(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "serve_digits.py"), run_name="__main__")
    assert "all 1797 answers are those of NPUEstimator.predict" in capsys.readouterr().out


def test_a_tensorflow_2_program_stays_as_it_was(run_python, mlp_path):
    source = """
        import sys
        import numpy as np
        import tensorflow as tf
        from npu_bridge.inference import ModelParallelRunner

        runner = ModelParallelRunner()
        runner.build_from_file(sys.argv[1])
        assert tf.executing_eagerly() and not hasattr(tf, "Session")
        # It is never freed, and still answers this before the process ends.
        future = runner.predict_async([np.zeros((2, 16), np.float32)])
        future.add_done_callback(lambda done: print(done.result()[0].shape))
    """
    assert run_python(source, mlp_path).stdout == "(2, 8)\n"
