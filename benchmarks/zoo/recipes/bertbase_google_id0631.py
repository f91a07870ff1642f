from benchmarks.zoo import data


def prepare() -> str:
    data.bert_pretraining("small.json", "train.tfrecord")
    paths = "--bert_config_file=small.json --input_file=train.tfrecord --output_dir=out"
    sizes = "--max_seq_length=16 --max_predictions_per_seq=2 --train_batch_size=2"
    # The optimizer adds one to the global step for each of the 30 variables.
    steps = "--num_train_steps=90 --num_warmup_steps=0 --iterations_per_loop=1"
    return f"python run_pretraining.py --do_train {paths} {sizes} {steps}"
