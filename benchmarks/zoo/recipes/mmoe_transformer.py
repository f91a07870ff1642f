import json

import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    ints = {"UID": [1], "UserAttr": [1, 8], "ItemID": [1], "ItemAttr": [1, 4], "Scene": [1]}
    floats = {"ClickLabel": [1], "ConversionLabel": [1]}
    for field in (109, 110, 127, 150):
        ints |= {f"{field}_14_SeqID": [1, 300], f"{field}_14_SeqID_len": [1]}
        floats[f"{field}_14_SeqVal"] = [1, 300]
    layout = {"line_example": 1, "int_shape": ints, "float_shape": floats}
    for split in ("train", "test"):
        folder = f"dataset/{split}/tfrecord_data_padLen300_threshold10"
        data.lines(f"{folder}/data_args.json", [json.dumps(layout)])
        examples = (
            {name: data.pixels(*shape) for name, shape in ints.items()}
            | {name: np.round(data.floats(*shape)) for name, shape in floats.items()}
            for _ in range(12)
        )
        data.records(f"{folder}/{split}.tfrecord", examples)
    settings = ["batch_size = 4", "data_para['input_dim'] = 256"]
    data.lines("config/small.py", ["from config.mmoe_config import *", *settings])
    return "python train/main.py --config_name small --tag mmoe_transformer --npu_mode"
