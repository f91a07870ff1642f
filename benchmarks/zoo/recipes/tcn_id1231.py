def prepare() -> str:
    # The script makes its own 10,000 sequences.
    flags = "--epochs=1 --batch_size=2500 --levels=2 --ksize=2 --blank_len=5 --seq_len=3"
    return f"python copymem/copymem_test.py {flags}"
