from benchmarks.zoo import data


def prepare() -> str:
    data.bert_pretraining("small.json", "data/train")
    paths = "--bert_config_file=small.json --input_files_dir=data --eval_files_dir=data"
    paths += " --output_dir=out --npu_bert_job_start_file="
    sizes = "--max_seq_length=16 --max_predictions_per_seq=2 --train_batch_size=2"
    steps = "--num_train_steps=4 --num_warmup_steps=0 --iterations_per_loop=1"
    method = "--optimizer_type=adam --manual_fp16 --use_fp16_cls"
    return f"python src/run_pretraining.py {paths} {sizes} {steps} {method}"
