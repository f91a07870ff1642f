import json

from benchmarks.zoo import data


def prepare() -> str:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"w{index}" for index in range(50))]
    data.lines("data/vocab.txt", words)
    config = {"vocab_size": len(words), "hidden_size": 32, "embedding_size": 16}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    data.lines("data/config.json", [json.dumps(config | {"ln_type": "postln"})])
    pairs = (f"{data.sentence(5)}\t{data.sentence(5)}\t{index % 2}" for index in range(9))
    data.lines("data/train.txt", pairs)
    flags = "--task_name=lcqmc --do_train --data_dir=data --vocab_file=data/vocab.txt"
    flags += " --bert_config_file=data/config.json --max_seq_length=16 --train_batch_size=2"
    return f"python run_classifier.py {flags} --num_train_epochs=1 --output_dir=out"
