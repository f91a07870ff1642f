"""Classifies handwritten digits through ``acl.mdl``, with a choice of batch sizes.

python examples/train_digits.py --model_dir model
python examples/acl_inference.py model/export
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import acl

BATCH_SIZES = [1, 8, 64]
ACL_MEM_MALLOC_HUGE_FIRST = 0
ACL_MEMCPY_HOST_TO_DEVICE = 1
ACL_MEMCPY_DEVICE_TO_HOST = 2


def check(ret):
    if ret != 0:
        raise RuntimeError(acl.get_recent_err_msg())


def value_of(result):
    value, ret = result
    check(ret)
    return value


def load(export):
    """Load the export through a recipe that lists its batch sizes, which would else be 1."""
    settings = {
        "format_version": 1,
        "model": str(export.absolute()),
        "outputs": ["digit"],
        "dynamic_batch_size": BATCH_SIZES,
    }
    with tempfile.TemporaryDirectory() as folder:
        model_file = Path(folder, "digits.json")
        model_file.write_text(json.dumps(settings))
        return value_of(acl.mdl.load_from_file(str(model_file)))


def create_dataset(desc, count, size_by_index):
    dataset = acl.mdl.create_dataset()
    for index in range(count):
        size = size_by_index(desc, index)
        ptr = value_of(acl.rt.malloc(size, ACL_MEM_MALLOC_HUGE_FIRST))
        value_of(acl.mdl.add_dataset_buffer(dataset, acl.create_data_buffer(ptr, size)))
    return dataset


def destroy_dataset(dataset):
    for index in range(acl.mdl.get_dataset_num_buffers(dataset)):
        buffer = acl.mdl.get_dataset_buffer(dataset, index)
        check(acl.rt.free(acl.get_data_buffer_addr(buffer)))
        check(acl.destroy_data_buffer(buffer))
    check(acl.mdl.destroy_dataset(dataset))


def classify(model, desc, inputs, outputs, pixels):
    source, result = (acl.mdl.get_dataset_buffer(dataset, 0) for dataset in (inputs, outputs))
    dst, dst_max = acl.get_data_buffer_addr(source), acl.get_data_buffer_size(source)
    src = acl.util.numpy_to_ptr(pixels)
    check(acl.rt.memcpy(dst, dst_max, src, pixels.nbytes, ACL_MEMCPY_HOST_TO_DEVICE))

    gear_input = value_of(acl.mdl.get_input_index_by_name(desc, "ascend_mbatch_shape_data"))
    check(acl.mdl.set_dynamic_batch_size(model, inputs, gear_input, len(pixels)))
    check(acl.mdl.execute(model, inputs, outputs))

    digits = np.empty(value_of(acl.mdl.get_cur_output_dims(desc, 0))["dims"], np.int64)
    dst, src = acl.util.numpy_to_ptr(digits), acl.get_data_buffer_addr(result)
    check(acl.rt.memcpy(dst, digits.nbytes, src, digits.nbytes, ACL_MEMCPY_DEVICE_TO_HOST))
    return digits


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("export", type=Path, help="what train_digits.py exported")
    args = parser.parse_args()
    pixels, labels = load_digits(return_X_y=True)
    pixels = np.ascontiguousarray(pixels / 16, np.float32)

    check(acl.init())
    check(acl.rt.set_device(0))
    model = load(args.export)
    desc = acl.mdl.create_desc()
    check(acl.mdl.get_desc(desc, model))
    inputs = create_dataset(desc, acl.mdl.get_num_inputs(desc), acl.mdl.get_input_size_by_index)
    outputs = create_dataset(desc, acl.mdl.get_num_outputs(desc), acl.mdl.get_output_size_by_index)

    digits = []
    while left := len(pixels) - len(digits):
        size = max(size for size in BATCH_SIZES if size <= left)
        digits.extend(classify(model, desc, inputs, outputs, pixels[len(digits) :][:size]))
    print(f"{np.sum(digits == labels)} of {len(labels)} digits are right")

    destroy_dataset(inputs)
    destroy_dataset(outputs)
    check(acl.mdl.destroy_desc(desc))
    check(acl.mdl.unload(model))
    check(acl.rt.reset_device(0))
    check(acl.finalize())


if __name__ == "__main__":
    main()
