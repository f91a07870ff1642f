from benchmarks.zoo import data

PACKAGES = ["gin-config"]


def prepare() -> str:
    pair = {"inputs": [5, 6, 7, 1], "targets": [8, 9, 1]}
    data.records("small/a-train-0", [pair] * 64)
    return (
        "PYTHONPATH=transformer:$PYTHONPATH python3 transformer/official/nlp/transformer/"
        "transformer_main.py --data_dir=small --model_dir=out --param_set=tiny --train_steps=4 "
        "--batch_size=128 --steps_between_evals=2 --max_length=16 --num_gpus=1 --dtype=fp16 "
        "--distribution_strategy=one_device --loss_scale=dynamic"
    )
