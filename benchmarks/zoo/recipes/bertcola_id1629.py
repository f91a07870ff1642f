import json

from benchmarks.zoo import data


def prepare() -> str:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"w{index}" for index in range(50))]
    data.lines("data/vocab.txt", words)
    config = {"vocab_size": len(words), "hidden_size": 32, "intermediate_size": 32}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    data.lines("data/config.json", [json.dumps(config)])
    data.lines("data/train.tsv", (f"x\t{index % 2}\t\t{data.sentence()}" for index in range(10)))
    flags = "--task_name=cola --do_train --data_dir=data --vocab_file=data/vocab.txt"
    flags += " --bert_config_file=data/config.json --max_seq_length=16 --train_batch_size=2"
    flags += " --num_train_epochs=1 --iterations_per_loop=1 --output_dir=out"
    return f"python run_classifier.py {flags}"
