import json

from benchmarks.zoo import data

PACKAGES = ["gin-config", "tensorflow-hub"]


def prepare() -> str:
    sizes = {"max_seq_length": 16, "num_labels": 3, "train_data_size": 8, "eval_data_size": 16}
    data.lines("meta.json", [json.dumps(sizes)])
    network = {"vocab_size": 256, "embedding_size": 8, "hidden_size": 16, "intermediate_size": 32}
    data.lines(
        "small.json", [json.dumps(network | {"num_hidden_layers": 2, "num_attention_heads": 2})]
    )
    example = {"input_ids": data.pixels(16), "input_mask": [1] * 16, "segment_ids": [0] * 16}
    data.records("small.tfrecord", (example | {"label_ids": i % 3} for i in range(8)))
    return (
        "PYTHONPATH=.:$PYTHONPATH python3 official/nlp/albert/run_classifier_performance.py "
        "--input_meta_data_path=meta.json --bert_config_file=small.json --model_dir=out "
        "--train_data_path=small.tfrecord --eval_data_path=small.tfrecord --train_batch_size=2 "
        "--eval_batch_size=2 --steps_per_loop=1 --num_train_epochs=1 "
        "--distribution_strategy=one_device"
    )
