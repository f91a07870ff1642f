import numpy as np

from benchmarks.zoo import data
from benchmarks.zoo.recipes.fast_style_transfer_id2056 import vgg19


def prepare() -> str:
    vgg19("vgg.mat")  # The script would download it if it were missing.
    np.savez("upscale.npz", params=data.floats(1, 3, 3, 3, 64) - 0.5)
    maps = np.empty(3, object)
    for index, side in enumerate((16, 32, 64)):
        maps[index] = data.floats(side, side, 8)
    for path in data.images("images/{}.png", 2, 64, 64, 3):
        np.savez(path, target_map=maps)
    flags = "--input_dir=images --ref_dir=images --map_dir=images --save_dir=out"
    flags += " --vgg19_model_path=vgg.mat --srntt_model_path=. --use_pretrained_model=False"
    flags += " --batch_size=1 --input_size=16 --num_res_blocks=1 --num_init_epochs=1"
    return f"python main.py --is_train=True {flags} --num_epochs=1"
