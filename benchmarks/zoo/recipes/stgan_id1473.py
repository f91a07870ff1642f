from benchmarks.zoo import data


def prepare() -> str:
    data.images("celeba/img_align_celeba/{}.jpg", 2, 218, 178, 3)
    # The validation images start at row 182,000.
    rows = [f"0.jpg{' 1' * 40}", f"1.jpg{' -1' * 40}"] * 91001
    data.lines("celeba/list_attr_celeba.txt", [len(rows), "attributes", *rows])
    widths = " ".join(f"--{part}_dim=4" for part in ("enc", "dec", "dis", "dis_fc", "stu"))
    depths = "--enc_layers=2 --dec_layers=2 --dis_layers=2 --stu_layers=1"
    steps = "--epoch=1 --train_image_num=8 --batch_size=2 --n_d=1 --n_sample=2"
    return f"python train.py --dataroot=celeba --img_size=32 {widths} {depths} {steps}"
