from benchmarks.zoo import data


def prepare() -> str:
    data.lines("vocab", ["<pad>", "<unk>", "<s>", "</s>", *(f"w{i}" for i in range(50))])
    data.lines("train.txt", [data.sentence() for _ in range(8)])
    data.lines("eval.txt", [data.sentence() for _ in range(2)])
    train = "--train1=train.txt --train2=train.txt --vocab=vocab --train_url=out/"
    evaluate = "--eval1=eval.txt --eval2=eval.txt --eval3=eval.txt --data_url=./"
    sizes = "--vocab_size=54 --batch_size=2 --d_model=16 --d_ff=16 --num_blocks=1 --num_heads=2"
    return f"python train.py {train} {evaluate} {sizes} --warmup_steps=1"
