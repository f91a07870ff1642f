from benchmarks.zoo import data


def prepare() -> str:
    for side in "AB":
        data.images(f"data/train{side}/{{}}.jpg", 2, 32, 32, 3)
    # The quantizer's width is fixed, and only agrees with the default number of channels.
    return (
        "python main.py --phase=train --dataset=data --result_dir=results --sample_dir=samples"
        " --epoch=1 --iteration=2 --img_size=32 --light=true --n_dis=4 --quantization_layer=1"
    )
