import json

from benchmarks.zoo import data


def prepare() -> str:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"w{index}" for index in range(50))]
    data.lines("data/vocab.txt", words)
    config = {"vocab_size": len(words), "hidden_size": 32, "intermediate_size": 32}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    data.lines("data/config.json", [json.dumps(config)])
    rows = [f"{index % 2}\t0\t0\t{data.sentence(4)}\t{data.sentence(4)}" for index in range(7)]
    for split in ("train", "dev"):
        data.lines(f"data/{split}.tsv", rows)
    flags = "--task_name=MRPC --do_train --do_eval --data_dir=data --vocab_file=data/vocab.txt"
    flags += " --bert_config_file=data/config.json --max_seq_length=16 --train_batch_size=2"
    return f"python run_classifier.py {flags} --num_train_epochs=1 --output_dir=out"
