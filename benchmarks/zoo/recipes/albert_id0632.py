from benchmarks.zoo import data


def prepare() -> str:
    example = {
        "input_ids": data.pixels(16),
        "input_mask": [1] * 16,
        "segment_ids": [0] * 16,
        "next_sentence_labels": 1,
        "masked_lm_positions": [1, 5],
        "masked_lm_ids": data.pixels(2),
        "masked_lm_weights": [1.0, 1.0],
    }
    data.records("train.tfrecord", [example] * 8)
    return (
        "python -m albert.run_pretraining --input_file=train.tfrecord --output_dir=out"
        " --albert_config_file=albert/albert_config/albert_config_tiny.json --do_train --do_eval"
        " --train_batch_size=2 --eval_batch_size=2 --max_eval_steps=1 --max_seq_length=16"
        " --max_predictions_per_seq=2 --num_train_steps=3 --num_warmup_steps=1"
    )
