from benchmarks.zoo import data


def prepare() -> str:
    words = ["<unk>", "<s>", "</s>", *(f"w{index}" for index in range(50))]
    for language in ("en", "de"):
        data.lines(f"data/vocab.bpe.32000.{language}", words)
        sentences = (data.sentence() for _ in range(32))
        data.lines(f"data/train.tok.clean.bpe.32000.{language}", sentences)
    return (
        "python nmt.py --mode=train --data_dir=data --output_dir=out --debug_num_train_steps=3"
        " --batch_size=2 --num_units=32 --src_max_len=10 --tgt_max_len=10"
        " --use_DynamicRNN=False --use_fused_lstm=False --use_fused_lstm_dec=False"
    )
