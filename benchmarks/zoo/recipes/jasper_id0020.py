from scipy.io import wavfile

from benchmarks.zoo import data

PACKAGES = ["librosa", "nltk", "python_speech_features", "resampy"]

# The README has users put their paths in the configuration, which is a Python file.
_CONFIG = """
import runpy

globals().update(runpy.run_path("configs/speech2text/jasper5x3_LibriSpeech_nvgrad_masks_1p.py"))
base_params["data_layer_params"]["vocab_file"] = "data/vocab.txt"
train_params["data_layer_params"].update(
    dataset_files=["data/train.csv"] * 3, max_feature_length=64, max_label_length=4
)
layers = base_params["encoder_params"]["convnet_layers"]
del layers[2:-2]
for layer in layers:
    layer["num_channels"] = 8
"""


def prepare() -> str:
    sound = data.file("data/0.wav").resolve()
    wavfile.write(sound, 16000, data.rng.integers(-3000, 3000, 8000, "int16"))
    data.lines("data/train.csv", ["wav_filename,transcript", *[f"{sound},ab c"] * 4])
    data.lines("data/vocab.txt", " abc")
    data.lines("small.py", [_CONFIG])
    return "python run.py --config_file=small.py --mode=train --batch_size_per_gpu=2"
