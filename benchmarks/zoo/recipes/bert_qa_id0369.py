import json

from benchmarks.zoo import data


def prepare() -> str:
    network = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 64}
    network |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    data.lines("small.json", [json.dumps(network)])
    example = {
        "input_ids": data.pixels(16),
        "input_mask": [1] * 16,
        "segment_ids": [0] * 16,
        "masked_lm_positions": [1, 2],
        "masked_lm_ids": [3, 4],
        "masked_lm_weights": [1.0, 1.0],
        "next_sentence_labels": 1,
    }
    data.records("data/train", [example] * 4)
    paths = "--bert_config_file=small.json --input_file=data/train --output_dir=out"
    sizes = "--max_seq_length=16 --max_predictions_per_seq=2 --train_batch_size=2"
    steps = "--num_train_steps=3 --num_warmup_steps=1 --iterations_per_loop=1"
    return f"python run_pretraining.py --do_train {paths} {sizes} {steps}"
