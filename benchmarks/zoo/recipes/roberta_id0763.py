import json

from benchmarks.zoo import data


def prepare() -> str:
    network = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 32}
    network |= {"num_hidden_layers": 1, "num_attention_heads": 2, "type_vocab_size": 1}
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
    data.records("records/train", [example] * 4)
    flags = "--bert_config_file=small.json --input_files_dir=records --eval_files_dir=records"
    flags += " --output_dir=out --out_log_dir=out/loss --npu_bert_job_start_file="
    flags += " --max_seq_length=16 --max_predictions_per_seq=2 --train_batch_size=2"
    flags += " --num_train_steps=4 --num_warmup_steps=1 --iterations_per_loop=1"
    return f"python pretrain/run_pretraining.py {flags} --optimizer_type=adam --distributed=False"
