"""Builds the native kernels. The package's metadata is in setup.cfg.

Every ``.cc`` in ``npu_bridge/ops/kernels`` goes into one library. Each ``*_simd.cc`` is compiled
once per CPU variant. The rest are compiled together, so their private names must differ.
A failed build does not fail the install: its cause goes into ``build.json``, from where
``npu_bridge.ops.native`` reports it.
"""

import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

KERNELS = Path("npu_bridge/ops/kernels")
SOURCES = sorted(KERNELS.glob("*.cc"))
LIBRARY = "libkernels.so"
RECORD = "build.json"

# TensorFlow's inline functions must be compiled as in its own build, with NDEBUG.
FLAGS = ["-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"]
# A fused multiply-add would round differently from TensorFlow's ops.
SIMD_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-ftree-vectorize"]
VARIANTS = {"portable": []}
if platform.machine() == "x86_64":
    VARIANTS |= {"avx2": ["-mavx2", "-mf16c"], "avx512": ["-mavx512f"]}


class BuildFailure(Exception):
    """Its text completes the sentence "the kernels were not built: ..."."""


def run_compiler(*arguments):
    compiler = shlex.split(os.environ.get("CXX", "")) or ["g++" if shutil.which("g++") else "c++"]
    try:
        done = subprocess.run(
            [*compiler, *arguments], capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildFailure(f"no C++ compiler could be run ({error})") from error
    if done.returncode != 0:
        print(done.stderr, file=sys.stderr)
        lines = done.stderr.strip().splitlines() or ["no message"]
        cause = next((line for line in lines if "error:" in line), lines[-1])
        raise BuildFailure(f"{compiler[0]} exited with status {done.returncode} ({cause[:300]})")


def compilations():
    """Yields each translation unit with the flags that are its own."""
    simd = [source for source in SOURCES if source.stem.endswith("_simd")]
    # Reading TensorFlow's headers is most of the work, so the other files share one unit.
    yield [*(f"-include{source}" for source in SOURCES if source not in simd), "-xc++", os.devnull]
    for source in simd:
        for name, flags in VARIANTS.items():
            defines = [f"-DNPU_VARIANT={name}", f"-DNPU_VARIANT_{name.upper()}"]
            yield [source, *SIMD_FLAGS, *flags, *defines]


def link(*arguments):
    try:
        # The default linker takes far longer than gold to read TensorFlow's library.
        run_compiler("-shared", "-fuse-ld=gold", *arguments)
    except BuildFailure:
        run_compiler("-shared", *arguments)


def build_library(target):
    """Builds `target`, and returns the version of TensorFlow that it is for."""
    run_compiler("--version")
    try:
        import tensorflow as tf
    except Exception as error:
        raise BuildFailure(f"TensorFlow could not be imported ({error})") from error

    flags = [*FLAGS, *tf.sysconfig.get_compile_flags()]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        units = {Path(scratch, f"{i}.o"): unit for i, unit in enumerate(compilations())}
        list(pool.map(lambda out: run_compiler("-c", *flags, *units[out], "-o", out), units))
        link(*units, *tf.sysconfig.get_link_flags(), "-o", target)
    return tf.__version__


class BuildKernels(build_ext):
    def run(self):
        folder = KERNELS if self.inplace else Path(self.build_lib, KERNELS)
        folder.mkdir(parents=True, exist_ok=True)
        # An older library must neither outlive a failure nor be overwritten while it is mapped.
        (folder / LIBRARY).unlink(missing_ok=True)
        record = {"format_version": 1}
        try:
            record["tensorflow"] = build_library(folder / LIBRARY)
            record["sha256"] = hashlib.sha256((folder / LIBRARY).read_bytes()).hexdigest()
        except BuildFailure as failure:
            record["failure"] = str(failure)
            self.warn(f"the native kernels were not built: {failure}")
        draft = folder / f"{RECORD}.tmp"
        draft.write_text(json.dumps(record) + "\n")
        draft.replace(folder / RECORD)

    def get_output_mapping(self):
        built = [KERNELS / name for name in (LIBRARY, RECORD) if (KERNELS / name).exists()]
        return {str(self.build_lib / path): str(path) for path in built} if self.inplace else {}

    def get_outputs(self):
        return [str(Path(self.build_lib, KERNELS, name)) for name in (LIBRARY, RECORD)]


class PlatformWheel(bdist_wheel):
    def get_tag(self):
        # The library links to TensorFlow, not to Python.
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("npu_bridge.ops.kernels.libkernels", [str(s) for s in SOURCES])],
    cmdclass={"build_ext": BuildKernels, "bdist_wheel": PlatformWheel},
)
