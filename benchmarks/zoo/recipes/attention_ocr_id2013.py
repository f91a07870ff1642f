from benchmarks.zoo import data


def prepare() -> str:
    data.lines("data/charset_size=134.txt", (f"{code}\tc{code}" for code in range(134)))
    example = {
        "image/encoded": data.encoded(150, 600, 3, format="PNG", below=4),
        "image/width": 600,
        "image/orig_width": 600,
        "image/class": data.pixels(37) % 134,
    }
    data.records("data/train/train-0", [example])
    # The loss scale starts at 2**32, and steps are skipped until it has come down.
    return (
        "python NPU_train.py --dataset_dir=data --train_log_dir=out --checkpoint_inception="
        " --max_number_of_steps=100 --batch_size=2 --num_lstm_units=16"
        " --crop_width=256 --crop_height=64"
    )
