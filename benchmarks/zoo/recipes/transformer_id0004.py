import json
import shlex

from benchmarks.zoo import data


def prepare() -> str:
    data.lines("data/vocab", ["<unk>", "<s>", "</s>", *(f"w{word}" for word in range(29))])
    # The model fixes the length at 128.
    fields = {"ids": [5, 6] * 64, "mask": [1] * 128, "segids": [1] * 128, "posids": range(128)}
    example = {
        f"{side}_{field}": list(values)
        for side in ("source_eos", "target_sos", "target_eos")
        for field, values in fields.items()
    }
    data.records("data/train", [example] * 4)
    stack = {"num_units": 32, "num_layers": 1, "ffn.num_units": 32, "attention.num_heads": 2}
    model = {
        "max_grad_norm": 5,
        "optimizer.name": "Adam",
        "disable_vocab_table": True,
        "embedding.dim": 32,
        "encoder.params": stack,
        "decoder.params": stack,
        "mixed_precision.params": {"init_loss_scale": 1024.0, "fix_loss_scale": False},
        "vocab_source": "data/vocab",
        "vocab_target": "data/vocab",
    }
    pipeline = {
        "class": "parallel_tfrecord_input_pipeline_concat",
        "params": {"max_length": 128, "files": "data/train"},
    }
    values = {
        "model_params": model,
        "input_pipeline_train": pipeline,
        "input_pipeline_dev": pipeline,
    }
    flags = " ".join(f"--{name}={shlex.quote(json.dumps(value))}" for name, value in values.items())
    return (
        f"python -m noahnmt.bin.train --config_paths=configs/transformer_big.yml {flags}"
        " --train_steps=4 --schedule=train --batch_size=2 --data_parallelism=False"
        " --dp_param_shard=False --enable_graph_rewriter=False --model_dir=out --use_fp16=True"
    )
