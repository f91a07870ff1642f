"""Programs that link more than AscendCL."""

import subprocess

import tensorflow.compat.v1 as tf

from tests.stored_models import freeze

# Its H5open stands for the HDF5 that OpenCV brings, which h5py must not end up calling.
SOURCE = """
#include <stdlib.h>
#include "acl/acl.h"

int H5open(void) { _Exit(97); }

int main(void) {
    uint32_t model;
    return aclInit(NULL) || aclrtSetDevice(0) || aclmdlLoadFromFile("model.pb", &model);
}
"""


def test_a_program_with_its_own_hdf5_and_the_drivers_library_loads_a_model(built, tmp_path):
    freeze(tmp_path / "model.pb", lambda: tf.negative(tf.placeholder(tf.float32, [2], "x"), "y"))
    (tmp_path / "main.c").write_text(SOURCE)
    flags = [f"-I{built}/include", f"-L{built}/lib", f"-Wl,-rpath,{built}/lib", "-rdynamic"]
    subprocess.run(
        ["gcc", "main.c", *flags, "-lascendcl", "-lascend_hal"], cwd=tmp_path, check=True
    )
    done = subprocess.run(["./a.out"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
