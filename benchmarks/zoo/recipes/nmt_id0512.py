from benchmarks.zoo import data


def prepare() -> str:
    for language in ("vi", "en"):
        words = (f"w{index}" for index in range(50))
        data.lines(f"data/vocab.{language}", ["<unk>", "<s>", "</s>", *words])
        data.lines(f"data/text.{language}", (data.sentence(4) for _ in range(16)))
    flags = "--attention=scaled_luong --src=vi --tgt=en --vocab_prefix=../../data/vocab"
    for split in ("train", "dev", "test"):
        flags += f" --{split}_prefix=../../data/text"
    flags += " --out_dir=out --num_train_steps=3 --num_units=16 --batch_size=2"
    return f"cd nmt/nmt && USE_NPU=True python nmt.py {flags}"
