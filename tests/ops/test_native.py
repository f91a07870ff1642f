import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.ops import apply_adam_w, native
from tests.ops.support import SETTINGS, needs_native, random_operands, reference

ROOT = Path(__file__).parents[2]


@pytest.fixture
def reload():
    """Make the next use load the library again, and likewise after the test."""
    load, before, folder = native._load, native.variant(), native._FOLDER
    load.cache_clear()
    yield
    load.cache_clear()
    if before is not None:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(native, "_FOLDER", folder)
            patch.delenv("NPU_BRIDGE_CPU_VARIANT", raising=False)
            native.set_variant(before)


@pytest.mark.skipif(os.environ.get("CI", "").lower() not in ("true", "1"), reason="only for CI")
def test_ci_has_the_native_kernels():
    assert native.available(), native.unavailable_reason()


@needs_native
@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 flags")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_best_variant_of_this_cpu_is_the_default():
    flags = Path("/proc/cpuinfo").read_text().split()
    vector = [name for name, flag in [("avx2", "avx2"), ("avx512", "avx512f")] if flag in flags]
    assert native.variants() == ("portable", *vector)
    assert native.variant() == native.variants()[-1]


@needs_native
def test_the_environment_forces_a_variant(reload, monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_CPU_VARIANT", "sse9")
    with pytest.raises(ValueError, match=r"NPU_BRIDGE_CPU_VARIANT .* portable.* got 'sse9'"):
        native.variant()
    monkeypatch.setenv("NPU_BRIDGE_CPU_VARIANT", " Portable ")
    assert native.variant() == "portable"


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (None, "has not been built"),
        ("{", "unreadable"),
        (json.dumps({"failure": "the disk was full"}), "the disk was full"),
        (json.dumps({"tensorflow": "2.15.1"}), "built for TensorFlow 2.15.1"),
        (json.dumps({"tensorflow": tf.__version__}), "has changed since it was built"),
        ("[1]", "unreadable"),
    ],
)
def test_without_the_library_there_is_one_warning_with_the_cause(
    eager, reload, monkeypatch, tmp_path, warnings_logged, record, cause
):
    (tmp_path / "libkernels.so").write_text("not a library")
    if record is not None:
        (tmp_path / "build.json").write_text(record)
    monkeypatch.setattr(native, "_FOLDER", tmp_path)

    assert (native.available(), native.variants(), native.variant()) == (False, (), None)
    operands = random_operands((5,))
    for _ in range(2):
        y = apply_adam_w(*operands, **SETTINGS)
    np.testing.assert_allclose(y, reference(*operands, **SETTINGS)[0], rtol=1e-6)
    (warning,) = warnings_logged
    assert cause in warning


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-compiler", "no C++ compiler"), ("false", "false exited with status 1")],
)
def test_a_failed_build_succeeds_and_records_the_cause(tmp_path, compiler, cause):
    pytest.importorskip("setuptools", minversion="70.1")
    for name in ("setup.py", "setup.cfg", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "npu_bridge", tmp_path / "npu_bridge")
    subprocess.run(
        [sys.executable, "setup.py", "build_ext", "--inplace"],
        cwd=tmp_path,
        env=os.environ | {"CXX": compiler},
        check=True,
    )
    kernels = tmp_path / "npu_bridge/ops/kernels"
    assert cause in json.loads((kernels / "build.json").read_text())["failure"]
    assert not (kernels / "libkernels.so").exists()
