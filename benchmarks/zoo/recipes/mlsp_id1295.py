from benchmarks.zoo import data


def prepare() -> str:
    import h5py

    path = "dataset/features/irnv2_mlsp_wide_orig/i1[orig]_lfinal_o1[5,5,16928]_r1.h5"
    with h5py.File(data.file(path), "w") as features:
        for index in range(4):
            features[f"{index}.jpg"] = data.floats(5, 5, 16928)
    # The batch size is fixed at 128.
    parts = ["training"] * 256 + ["validation"] * 128 + ["test"] * 4
    rows = [f"{i % 4}.jpg,{3.5 + i % 4},{part}" for i, part in enumerate(parts)]
    data.lines("dataset/metadata/AVA_data_official_test.csv", ["image_name,MOS,set", *rows])
    return "python train_mlsp_wide.py --epochs=1"
