from benchmarks.zoo import data

PACKAGES = ["yacs"]


def prepare() -> str:
    data.images("data/lq/000/{:08d}.png", 16, 24, 24, 3)
    data.images("data/gt/000/{:08d}.png", 16, 96, 96, 3)
    return (
        "PYTHONPATH=$PYTHONPATH:$PWD python src/main.py --config-file configs/models/edvr_config.py"
        " data.data_dir data data.train.batch_size 1 data.train.input_size 16,16"
        " edvr.mid_channels 8 edvr.num_blocks_extraction 1 edvr.num_blocks_reconstruction 1"
        " train.checkpoint_interval 2 train.print_interval 1"
        " train.generator.lr_schedule.total_steps 3,"
    )
