from benchmarks.zoo import data


def prepare() -> str:
    data.bert_pretraining("small.json", "train.tfrecord")
    paths = "--bert_config_file=small.json --input_file=train.tfrecord --output_dir=out"
    sizes = "--max_seq_length=16 --max_predictions_per_seq=2 --train_batch_size=2"
    steps = "--num_train_steps=3 --num_warmup_steps=1 --iterations_per_loop=1"
    # This is the README's fine-tuning. faspell.py -t only predicts, to plot a filter's candidates.
    return f"python bert_modified/run_pretraining.py --do_train {paths} {sizes} {steps}"
