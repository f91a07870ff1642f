from benchmarks.zoo import data


def prepare() -> str:
    for character in range(3):
        data.images(f"data/omniglot/data/a/c{character}/{{}}.png", 4, 28, 28, below=2)
    for split in ("train", "test"):
        data.lines(f"data/omniglot/splits/{split}.txt", (f"a/c{i}/rot090" for i in range(3)))
    flags = "--n_epochs=1 --n_episodes=3 --n_examples=4 --n_way=3 --n_shot=2 --n_query=2"
    flags += " --n_test_episodes=1 --n_test_way=3 --n_test_shot=2 --n_test_query=2"
    # It reads ../data, whatever --dataset says.
    return f"cd scripts && mkdir result && python ../train_omniglot.py {flags}"
