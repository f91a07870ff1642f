"""Train a model, convert it, and classify JPEGs with it, as a deployment on a card would.

It trains with NPUEstimator, freezes the graph, converts it with atc and AIPP, and then has AscendCL
decode a JPEG, resize it and run the model.

python examples/deploy_digits.py [FOLDER]    # FOLDER keeps the checkpoint, the models and the JPEG
"""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from npu_bridge.npu_init import NPUEstimator, NPURunConfig, tf

# isort: split
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import acl

SIDE, PHOTO_SIDE, HELD_OUT = 16, 64, 20
YUV420SP, HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 1, 2
#: Preprocessing: take the brightness channel of the decoded image, and scale it to 0..1.
AIPP = """
aipp_op {
    aipp_mode: static
    input_format: YUV420SP_U8
    var_reci_chn_0: 0.00392157
}
"""


def photo_of(digit, side):
    grey = Image.fromarray((digit * 255 / 16).astype(np.uint8))
    return grey.resize((side, side), Image.Resampling.BILINEAR)


def network(images):
    hidden = tf.layers.conv2d(images, 16, 3, activation=tf.nn.relu)
    return tf.layers.dense(tf.layers.flatten(tf.layers.max_pooling2d(hidden, 2, 2)), 10)


def train(folder, digits, labels):
    images = np.float32([np.asarray(photo_of(digit, SIDE)) for digit in digits])[..., None] / 255

    def input_fn():
        rows = tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(len(labels), seed=0)
        return rows.repeat().batch(64, drop_remainder=True)

    def model_fn(features, labels, mode):
        loss = tf.losses.sparse_softmax_cross_entropy(labels, network(features))
        step = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    config = NPURunConfig(model_dir=str(folder), iterations_per_loop=100, tf_random_seed=0)
    return NPUEstimator(model_fn, config=config).train(input_fn, max_steps=300).latest_checkpoint()


def freeze(checkpoint, path):
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.nn.softmax(
            network(tf.placeholder(tf.float32, [None, SIDE, SIDE, 1], "images")), name="scores"
        )
        tf.train.Saver().restore(sess, checkpoint)
        frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["scores"])
    path.write_bytes(frozen.SerializeToString())


def convert(folder):
    (folder / "aipp.cfg").write_text(AIPP)
    flags = ["--model=digits.pb", "--framework=3", "--output=digits", "--soc_version=Ascend310"]
    flags += [f"--input_shape=images:1,{SIDE},{SIDE},1", "--insert_op_conf=aipp.cfg"]
    print("$ atc", *flags, flush=True)
    subprocess.run([sys.executable, "-m", "npu_bridge", "atc", *flags], cwd=folder, check=True)


def ok(result):
    """Return an AscendCL call's values, or raise if its status is not 0."""
    *values, status = result if isinstance(result, tuple) else (result,)
    if status:
        raise RuntimeError(acl.get_recent_err_msg())
    return values[0] if len(values) == 1 else values


def device_memory(size, cleanup):
    address = ok(acl.media.dvpp_malloc(size))
    cleanup.callback(acl.media.dvpp_free, address)
    return address


def picture(cleanup, size, **fields):
    desc = acl.media.dvpp_create_pic_desc()
    cleanup.callback(acl.media.dvpp_destroy_pic_desc, desc)
    fields |= {"data": device_memory(size, cleanup), "size": size, "format": YUV420SP}
    for field, value in fields.items():
        ok(getattr(acl.media, f"dvpp_set_pic_desc_{field}")(desc, value))
    return desc


def dataset(cleanup, address, size):
    made, buffer = acl.mdl.create_dataset(), acl.create_data_buffer(address, size)
    cleanup.callback(acl.mdl.destroy_dataset, made)
    cleanup.callback(acl.destroy_data_buffer, buffer)
    return ok(acl.mdl.add_dataset_buffer(made, buffer))


def classify(model, channel, jpeg):
    with ExitStack() as cleanup:
        on_host, on_device = acl.util.bytes_to_ptr(jpeg), device_memory(len(jpeg), cleanup)
        ok(acl.rt.memcpy(on_device, len(jpeg), on_host, len(jpeg), HOST_TO_DEVICE))
        decoded = picture(
            cleanup, ok(acl.media.dvpp_jpeg_predict_dec_size(on_host, len(jpeg), YUV420SP))
        )
        ok(acl.media.dvpp_jpeg_decode_async(channel, on_device, len(jpeg), decoded, 0))
        ok(acl.rt.synchronize_stream(0))  # The decoder has now filled in the picture's sizes.

        size, config = SIDE * SIDE * 3 // 2, acl.media.dvpp_create_resize_config()
        cleanup.callback(acl.media.dvpp_destroy_resize_config, config)
        small = picture(
            cleanup, size, width=SIDE, height=SIDE, width_stride=SIDE, height_stride=SIDE
        )
        ok(acl.media.dvpp_vpc_resize_async(channel, decoded, small, config, 0))

        scores = np.empty(10, np.float32)
        result = device_memory(scores.nbytes, cleanup)
        inputs = dataset(cleanup, acl.media.dvpp_get_pic_desc_data(small), size)
        ok(acl.mdl.execute_async(model, inputs, dataset(cleanup, result, scores.nbytes), 0))
        ok(acl.rt.synchronize_stream(0))
        target = acl.util.numpy_to_ptr(scores)
        ok(acl.rt.memcpy(target, scores.nbytes, result, scores.nbytes, DEVICE_TO_HOST))
    return int(scores.argmax())


def deploy(folder):
    digits, labels = load_digits().images, load_digits().target
    freeze(train(folder / "model", digits[HELD_OUT:], labels[HELD_OUT:]), folder / "digits.pb")
    convert(folder)

    ok(acl.init())
    ok(acl.rt.set_device(0))
    model, channel = (
        ok(acl.mdl.load_from_file(str(folder / "digits.om"))),
        acl.media.dvpp_create_channel_desc(),
    )
    ok(acl.media.dvpp_create_channel(channel))
    answers = []
    for digit in digits[:HELD_OUT]:
        photo_of(digit, PHOTO_SIDE).convert("RGB").save(folder / "digit.jpg")
        answers.append(classify(model, channel, (folder / "digit.jpg").read_bytes()))
    print(f"{sum(answers == labels[:HELD_OUT])} of {HELD_OUT} held-out JPEGs are classified right.")

    ok(acl.media.dvpp_destroy_channel(channel))
    ok(acl.media.dvpp_destroy_channel_desc(channel))
    ok(acl.mdl.unload(model))
    ok(acl.rt.reset_device(0))
    ok(acl.finalize())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        deploy(Path(sys.argv[1] if sys.argv[1:] else scratch))
