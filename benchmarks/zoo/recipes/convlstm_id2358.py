from benchmarks.zoo import data


def prepare() -> str:
    data.images("data/sequences/00/image_0/{:06}.png", 100, 24, 80, 3)
    for sequence in (0, 2, 8, 9):
        poses = (f"1 0 0 0 0 1 0 0 0 0 1 {index / 10}" for index in range(100))
        data.lines(f"data/poses/{sequence:02}.txt", poses)
    # The batch is fixed at 32 pairs of 384 x 1280 pixels, so a step takes minutes.
    return "python Truemain.py --datapath=data --outputpath=out/ --total_steps=3"
