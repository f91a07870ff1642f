from benchmarks.zoo import data


def prepare() -> str:
    left, right = (data.images(f"data/{side}{{}}.jpg", 2, 128, 128, 3) for side in "lr")
    data.lines("files.txt", map(" ".join, zip(left, right, strict=True)))
    return (
        "python monodepth_main.py --data_path=./ --filenames_file=files.txt --log_directory=out"
        " --input_height=128 --input_width=128 --batch_size=1 --num_epochs=1"
    )
