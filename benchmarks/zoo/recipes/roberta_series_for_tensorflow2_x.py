from benchmarks.zoo import data

SESSIONS = True


def prepare() -> str:
    data.bert_pretraining("small.json", "small.tfrecord")
    return (
        "python3 run_pretraining.py --input_file=small.tfrecord --bert_config_file=small.json "
        "--output_dir=out --do_train --max_seq_length=16 --max_predictions_per_seq=2 "
        "--train_batch_size=2 --num_train_steps=4 --num_warmup_steps=1 --iterations_per_loop=2"
    )
