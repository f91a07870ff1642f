import wave

from benchmarks.zoo import data

BROKEN = "deep_speech.py uses num_gpus, whose assignment is commented out"
PACKAGES = ["nltk", "soundfile"]


def prepare() -> str:
    with wave.open("speech.wav", "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(data.pixels(16000).tobytes())
    data.lines("speech.csv", ["file\tsize\ttranscript", *["speech.wav\t16000\tab c"] * 6])
    flags = "--train_data_dir=speech.csv --eval_data_dir=speech.csv --model_dir=out"
    flags += " --export_dir=export --batch_size=2 --train_epochs=1"
    flags += " --rnn_hidden_size=8 --rnn_hidden_layers=1"
    script = "models-master/research/deep_speech/deep_speech.py"
    return f"PYTHONPATH=$PYTHONPATH:$PWD/models-master python {script} {flags}"
