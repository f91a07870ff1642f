PACKAGES = ["gensim"]


def prepare() -> str:
    # The model comes with its training data.
    flags = "--num_epochs=1 --hidden_units=64 --embedding_dim=304 --checkpoint_every=2"
    return f"python train.py {flags}"
