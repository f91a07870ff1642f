import json

import tensorflow.compat.v1 as tf

from benchmarks.zoo import data


def prepare() -> str:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"w{index}" for index in range(50))]
    data.lines("data/vocab.txt", words)
    config = {"vocab_size": len(words), "hidden_size": 32, "intermediate_size": 32}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    data.lines("data/config.json", [json.dumps(config)])
    for split in ("train_dev", "devel"):
        data.lines(f"data/{split}.tsv", ["w1\tB", "w2\tI", "w3\tO", ""] * 8)
    # The script fails without a checkpoint, but restores only the variables that it holds.
    with tf.Graph().as_default(), tf.Session() as session:
        tf.Variable(data.floats(len(words), 32), name="bert/embeddings/word_embeddings")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "data/start")
    flags = "--do_eval --nodo_predict --data_dir=data --vocab_file=data/vocab.txt"
    flags += " --bert_config_file=data/config.json --init_checkpoint=data/start"
    flags += " --max_seq_length=16 --train_batch_size=2 --num_train_epochs=1"
    return f"python run_ner.py {flags} --output_dir=out"
