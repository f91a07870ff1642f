from benchmarks.zoo import data


def prepare() -> str:
    faces = ({"image_raw": data.encoded(112, 112, 3), "label": i} for i in range(13))
    data.records("dataset/converted_dataset/ms1m_train.tfrecord", faces)
    return "python3 train.py --data_path=. --steps=1 --epochs=1 --batch_size=1"
