from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0", "data/validation-0", count=2)
    return (
        "python train.py --dataset_dir=data --max_train_steps=2 --iterations_per_loop=1"
        " --model_name=vgg_19 --batch_size=1 --weight_decay=0.00004 --learning_rate=0.001"
        " --learning_rate_decay_type=cosine_annealing --warmup_epochs=0"
    )
